/* With NAME, a library that launches that kernel from LINE. Without, a program that runs each of the
   libraries in its arguments and closes it, so that all get the same addresses. */
#include "../opencl_common.h"
#include <dlfcn.h>

#ifdef NAME
void run(cl_command_queue queue, cl_program built, cl_mem count) {
    const size_t one = 1;
    cl_kernel kernel = CHECKED(clCreateKernel(built, NAME, &status));
    CHECK(clSetKernelArg(kernel, 0, sizeof count, &count));
    for (int i = 0; i < 3; i++)
#line LINE
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL));
    CHECK(clFinish(queue));
}
#else
int main(int argc, char **argv) {
    open_device("");
    cl_command_queue queue = new_queue(0);
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        void (*run)(cl_command_queue, cl_program, cl_mem) = dlsym(library, "run");
        run(queue, program, ticks);
        dlclose(library);
    }
}
#endif
