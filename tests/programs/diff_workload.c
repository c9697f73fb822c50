/* diff_workload PERCENT
 *
 * A small solver whose kernel `solve` does PERCENT of its usual work. Beside it are a kernel that
 * runs once, a very short one and some copies, which never change.
 */
#include "opencl_common.h"

int main(int argc, char **argv) {
    static char input[1 << 16];
    const char *source = "kernel void solve(global uint *n, uint rounds) {"
                         "  uint x = *n; while (rounds--) x = x * x + 1; *n = x; }";
    const cl_uint rounds = 1000 * (argc > 1 ? atoi(argv[1]) : 100);
    open_device("");
    cl_kernel once = new_kernel("tock");
    program = CHECKED(clCreateProgramWithSource(context, 1, &source, NULL, &status));
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    cl_kernel solve = new_kernel("solve");
    CHECK(clSetKernelArg(solve, 1, sizeof rounds, &rounds));
    cl_mem buffer = CHECKED(clCreateBuffer(context, CL_MEM_READ_ONLY, sizeof input, NULL, &status));
    cl_command_queue queue = new_queue(0);

    launch(queue, once, NULL, NULL);
    for (int step = 0; step < 100; step++) {
        CHECK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof input, input, 0, NULL, NULL));
        launch(queue, solve, NULL, NULL);
        launch(queue, tick, NULL, NULL);
    }
    CHECK(clFinish(queue));
    return 0;
}
