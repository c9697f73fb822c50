/* With LINE, a library that launches a kernel from that line. Without, a program that runs each of the
   libraries in its arguments and closes it, so that all get the same addresses. */
#include "../opencl_common.h"
#include <dlfcn.h>

#ifdef LINE
void run(cl_command_queue queue, cl_kernel kernel) {
    const size_t one = 1;
    for (int i = 0; i < 3; i++)
#line LINE
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL));
    CHECK(clFinish(queue));
}
#else
int main(int argc, char **argv) {
    open_device("");
    cl_command_queue queue = new_queue(0);
    cl_kernel kernels[] = {tick, new_kernel("tock")};
    for (int i = 1; i < argc && i <= 2; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        void (*run)(cl_command_queue, cl_kernel) = dlsym(library, "run");
        run(queue, kernels[i - 1]);
        dlclose(library);
    }
}
#endif
