/* Builds a kernel with the options in $OPTIONS, and launches it. */
#include "opencl_common.h"

int main(void) {
    open_device("");
    const char *source = "kernel void tick(global int *count) { *count += 1; }";
    program = CHECKED(clCreateProgramWithSource(context, 1, &source, NULL, &status));
    CHECK(clBuildProgram(program, 1, &device, getenv("OPTIONS"), NULL, NULL));
    cl_command_queue queue = new_queue(0);
    launch(queue, new_kernel("tick"), NULL, NULL);
    CHECK(clFinish(queue));
    return 0;
}
