/* mixed_lengths ROUNDS [PLATFORM_SUBSTRING]: what makes sampling hard.
 *
 * Each round launches `brief` 400 times, `rhythm` 80 times (every eighth ten times as long),
 * `phases` 20 times (short in the first half of the run, then long) and `lasting` once.
 *
 * MIXED_RARE=STEPS: one launch of `brief` in the last round takes that many steps, not a thousand.
 * MIXED_LASTING=STEPS: `lasting` takes that many, not a million.
 * MIXED_TRUTH=1: the program times every launch itself, and prints each kernel's total.
 */
#include "opencl_common.h"

enum { BRIEF, RHYTHM, PHASES, LASTING, KERNELS };
static const char *const names[] = {"brief", "rhythm", "phases", "lasting"};
static cl_kernel kernels[KERNELS];
static cl_command_queue queue;
static struct {
    int kernel;
    cl_event event;
} launched[501];
static int count, wants_truth;

static void spin(int kernel, cl_uint steps) {
    CHECK(clSetKernelArg(kernels[kernel], 1, sizeof steps, &steps));
    launch(queue, kernels[kernel], NULL, wants_truth ? &launched[count].event : NULL);
    launched[count++].kernel = kernel;
}

static cl_ulong time_of(cl_event event, cl_profiling_info stage) {
    cl_ulong ns;
    CHECK(clGetEventProfilingInfo(event, stage, sizeof ns, &ns, NULL));
    return ns;
}

int main(int argc, char **argv) {
    int rounds = argc > 1 ? atoi(argv[1]) : 1;
    cl_uint rare = getenv("MIXED_RARE") ? (cl_uint)atol(getenv("MIXED_RARE")) : 1000;
    cl_uint lasting = getenv("MIXED_LASTING") ? (cl_uint)atol(getenv("MIXED_LASTING")) : 1000000;
    wants_truth = getenv("MIXED_TRUTH") != NULL;
    open_device(argc > 2 ? argv[2] : "");
    const char *source = "#define SPIN(name) kernel void name(global uint *n, uint steps) {"
                         " uint x = *n; while (steps--) x = (x ^ x >> 7) * 2654435761u + 1; *n = x; }\n"
                         "SPIN(brief) SPIN(rhythm) SPIN(phases) SPIN(lasting)";
    program = CHECKED(clCreateProgramWithSource(context, 1, &source, NULL, &status));
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    for (int kernel = 0; kernel < KERNELS; kernel++)
        kernels[kernel] = new_kernel(names[kernel]);
    queue = new_queue(wants_truth ? CL_QUEUE_PROFILING_ENABLE : 0);
    unsigned long totals[KERNELS] = {0};
    for (int round = 0; round < rounds; round++, count = 0) {
        for (int i = 0; i < 400; i++) {
            spin(BRIEF, round == rounds - 1 && i == 333 ? rare : 1000);
            if (i % 5 == 0)
                spin(RHYTHM, i % 40 == 0 ? 20000 : 2000);
            if (i % 20 == 0)
                spin(PHASES, round < rounds / 2 ? 1000 : 50000);
        }
        spin(LASTING, lasting);
        CHECK(clFinish(queue));
        for (int i = 0; wants_truth && i < count; i++) {
            cl_event event = launched[i].event;
            totals[launched[i].kernel] +=
                time_of(event, CL_PROFILING_COMMAND_END) - time_of(event, CL_PROFILING_COMMAND_START);
            CHECK(clReleaseEvent(event));
        }
    }
    for (int kernel = 0; wants_truth && kernel < KERNELS; kernel++)
        printf("%s=%lu\n", names[kernel], totals[kernel]);
}
