/* page SCENARIO: runs whose HTML report has a known picture. */
#include "opencl_common.h"
#include <unistd.h>

__attribute__((weak)) int roctxRangePushA(const char *);
__attribute__((weak)) int roctxRangePop(void);

#define OWN __attribute__((noinline)) static void

static cl_kernel spin;

static void build_spin(void) {
    const char *source = "kernel void spin(global volatile uint *n, uint turns) {"
                         "  for (uint i = 0; i != turns; i += 2) *n += i;"
                         "}";
    program = CHECKED(clCreateProgramWithSource(context, 1, &source, NULL, &status));
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    spin = new_kernel("spin");
}

/* An odd number of turns never ends. */
static void launch_spin(cl_command_queue queue, cl_uint turns, cl_event *event) {
    CHECK(clSetKernelArg(spin, 1, sizeof turns, &turns));
    launch(queue, spin, NULL, event);
}

OWN short_nap(void) { CHECK(usleep(120000)); }
OWN long_nap(void) { CHECK(usleep(700000)); }

/* `tock` waits for `spin` on another queue, within ranges that are 14 deep. Then the device is idle
 * twice, 3,000 ranges hide one that has all the device's time, and a kernel has 21 sizes. */
static void full(void) {
    cl_command_queue first = new_queue(0), second = new_queue(0);
    cl_kernel tock = new_kernel("tock");
    cl_event spun;
    build_spin();
    for (int depth = 0; depth < 14; depth++) roctxRangePushA(depth < 13 ? "outer" : "innermost");
    launch_spin(first, 100000000, &spun);
    for (int depth = 0; depth < 14; depth++) roctxRangePop();
    launch(second, tock, spun, NULL);
    CHECK(clFinish(second));
    short_nap();
    launch(first, tick, NULL, NULL);
    CHECK(clFinish(first));
    long_nap();
    for (size_t size = 1, one = 1; size <= 21; size++)
        CHECK(clEnqueueNDRangeKernel(first, tick, 1, NULL, &size, &one, 0, NULL, NULL));
    CHECK(clFinish(first));
    for (int number = 0; number < 3000; number++) {
        char name[128];
        snprintf(name, sizeof name, "%0100d", number);
        roctxRangePushA(name);
        for (uint64_t start = now_ns(); now_ns() < start + 50000;) continue;
        roctxRangePop();
    }
}

static void sampled(void) {
    cl_command_queue queue = new_queue(0);
    for (int step = 0; step < 30000; step++) {
        launch(queue, tick, NULL, NULL);
        if (step % 10 == 0) CHECK(clFinish(queue));
    }
    CHECK(clFinish(queue));
}

/* It is killed in a wait for a kernel, within a range. */
static void crashed(void) {
    cl_command_queue queue = new_queue(0);
    build_spin();
    launch_spin(queue, 2, NULL);
    CHECK(clFinish(queue));
    roctxRangePushA("last step");
    launch_spin(queue, 1, NULL);
    alarm(1);
    CHECK(clFinish(queue));
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {SCENARIO(full), SCENARIO(sampled), SCENARIO(crashed), {0}};
    open_device("");
    run_scenario(scenarios, argc > 1 ? argv[1] : "");
    return 0;
}
