/* Unusual ways to a launch. */
#define _GNU_SOURCE
#include "../opencl_common.h"
#include <alloca.h>
#include <ucontext.h>

#define OWN __attribute__((noinline)) static void
/* Keeps a call from becoming a jump. */
#define MARK(number) __asm__ volatile("# " #number)

static cl_command_queue queue;
static const size_t one = 1;

OWN wrapper(void) {
    CHECK(clEnqueueNDRangeKernel(queue, tick, 1, NULL, &one, &one, 0, NULL, NULL));
}

/* Launches with the stack pointer at `level`, however deep its caller is. */
OWN levelled(uintptr_t level) {
    char *volatile room = alloca((uintptr_t)__builtin_frame_address(0) - level);
    (void)room;
    wrapper();
    MARK(4);
}

/* Its array keeps the return addresses of an earlier, shallower call. */
OWN deep(uintptr_t level) {
    char array[1024];
    __asm__ volatile("" : : "r"(array) : "memory");
    levelled(level);
    MARK(5);
}

OWN shallow(uintptr_t level) {
    levelled(level);
    MARK(6);
}

/* Puts the frames of `shallow` where `deep` has its array. */
OWN padded(uintptr_t level) {
    char array[256];
    __asm__ volatile("" : : "r"(array) : "memory");
    shallow(level);
    MARK(7);
}

static void one_level(void) {
    uintptr_t level = (uintptr_t)__builtin_frame_address(0) - 8192;
    void (*volatile ways[])(uintptr_t) = {padded, deep};
    cl_kernel kernels[] = {tick, new_kernel("tock")};
    for (volatile int turn = 0; turn < 6; turn++) {
        tick = kernels[turn % 2];
        ways[turn % 2](level);
    }
}

/* Prints how much of a fibre's stack a launch touches: from a new path, and from a known one. */
static void on_fibre(void) {
    static char stack[1 << 18];
    static ucontext_t outer, fibre;
    wrapper();
    for (volatile int turn = 0; turn < 2; turn++) {
        CHECK(clFinish(queue));
        memset(stack, 0xa5, sizeof stack);
        getcontext(&fibre);
        fibre.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
        fibre.uc_link = &outer;
        makecontext(&fibre, wrapper, 0);
        swapcontext(&outer, &fibre);
        size_t untouched = 0;
        while (stack[untouched] == (char)0xa5)
            untouched++;
        printf("%zu\n", sizeof stack - untouched);
    }
}

static void two_programs(void) {
    const char *source = "kernel void tick(global uint *n) { *n += STEP; }";
    for (int step = 1; step <= 2; step++) {
        program = CHECKED(clCreateProgramWithSource(context, 1, &source, NULL, &status));
        const char *options = step == 1 ? "-DSTEP=1" : "-DSTEP=2";
        CHECK(clBuildProgram(program, 1, &device, options, NULL, NULL)); // builds
        tick = new_kernel("tick");
        wrapper();
    }
}

int main(int argc, char **argv) {
    static const struct scenario all[] = {SCENARIO(one_level),
                                          SCENARIO(on_fibre), SCENARIO(two_programs), {NULL, NULL}};
    open_device("");
    queue = new_queue(0);
    run_scenario(all, argv[argc - 1]);
    CHECK(clFinish(queue));
}
