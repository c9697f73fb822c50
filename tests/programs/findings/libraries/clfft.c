#include "common.h"
#include <clFFT.h>
#include <math.h>

enum { POINTS = 1024 };
static cl_command_queue queue;

static clfftPlanHandle set_up(size_t batch) {
    clfftSetupData data;
    clfftPlanHandle plan;
    const size_t length = POINTS;
    CHECK(clfftInitSetupData(&data));
    CHECK(clfftSetup(&data));
    CHECK(clfftCreateDefaultPlan(&plan, context, CLFFT_1D, &length));
    CHECK(clfftSetPlanBatchSize(plan, batch));
    CHECK(clfftBakePlan(plan, 1, &queue, NULL, NULL));
    return plan;
}

static void transform(clfftPlanHandle plan, int turn, cl_mem signal) {
    const clfftDirection direction = turn % 2 ? CLFFT_BACKWARD : CLFFT_FORWARD;
    CHECK(clfftEnqueueTransform(plan, direction, 1, &queue, 0, NULL, NULL, &signal, NULL, NULL));
}

/* The library's whole example, from set-up to teardown, is called for each signal. */
static void set_up_for_each_signal(void) {
    static float samples[2 * POINTS];
    queue = new_queue(0);
    cl_mem signal = new_buffer(sizeof samples, samples);
    clfftPlanHandle plan = 0;
    for (int turn = 0; turn < (is_gpu ? 100 : 16); turn++) {
        if (!fixed || turn == 0) plan = set_up(1);
        transform(plan, turn, signal);
        CHECK(clEnqueueReadBuffer(queue, signal, CL_TRUE, 0, sizeof samples, samples, 0, NULL, NULL));
        if (fixed) continue;
        CHECK(clfftDestroyPlan(&plan));
        CHECK(clfftTeardown());
    }
}

/* It waits for the transforms before it computes the next signal, which does not need them. */
static void wait_before_the_next_signal(void) {
    enum { FRESH = 1 << 20 };
    static float samples[FRESH];
    const size_t batch = is_gpu ? 1 << 14 : 1 << 9;
    queue = new_queue(0);
    cl_mem signal = new_buffer(batch * POINTS * 2 * sizeof(float), NULL);
    clfftPlanHandle plan = set_up(batch);
    for (int frame = 0; frame < 25; frame++) {
        CHECK(clEnqueueWriteBuffer(queue, signal, CL_TRUE, 0, sizeof samples, samples, 0, NULL, NULL));
        for (int turn = 0; turn < (is_gpu ? 60 : 4); turn++) transform(plan, turn, signal);
        CHECK(fixed ? clFlush(queue) : clFinish(queue));
        for (int i = 0; i < FRESH; i++) samples[i] = sin(0.001 * i + frame);
    }
    CHECK(clFinish(queue));
}

int main(int argc, char **argv) {
    static const struct scenario cases[] = {
        {"repeated-build", set_up_for_each_signal}, {"no-overlap", wait_before_the_next_signal}, {NULL, NULL}};
    return run_case(cases, argc, argv);
}
