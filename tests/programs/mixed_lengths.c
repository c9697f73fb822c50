/* mixed_lengths ROUNDS [PLATFORM_SUBSTRING]: what makes sampling hard.
 *
 * Each round launches `brief` 400 times, `rhythm` 80 times (every eighth ten times as long),
 * `phases` 20 times (short in the first half of the run, then long) and `lasting` once.
 */
#include "opencl_common.h"

static void spin(cl_command_queue queue, cl_kernel kernel, cl_uint steps) {
    CHECK(clSetKernelArg(kernel, 1, sizeof steps, &steps));
    launch(queue, kernel, NULL, NULL);
}

int main(int argc, char **argv) {
    int rounds = argc > 1 ? atoi(argv[1]) : 1;
    open_device(argc > 2 ? argv[2] : "");
    const char *source = "#define SPIN(name) kernel void name(global uint *n, uint steps) {"
                         " uint x = *n; while (steps--) x = (x ^ x >> 7) * 2654435761u + 1; *n = x; }\n"
                         "SPIN(brief) SPIN(rhythm) SPIN(phases) SPIN(lasting)";
    program = CHECKED(clCreateProgramWithSource(context, 1, &source, NULL, &status));
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    cl_kernel brief = new_kernel("brief"), rhythm = new_kernel("rhythm");
    cl_kernel phases = new_kernel("phases"), lasting = new_kernel("lasting");
    cl_command_queue queue = new_queue(0);
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < 400; i++) {
            spin(queue, brief, 1000);
            if (i % 5 == 0)
                spin(queue, rhythm, i % 40 == 0 ? 20000 : 2000);
            if (i % 20 == 0)
                spin(queue, phases, round < rounds / 2 ? 1000 : 50000);
        }
        spin(queue, lasting, 1000000);
        CHECK(clFinish(queue));
    }
}
