/* sync_cost SYNCS BLOCKED [PLATFORM_SUBSTRING]
 *
 * Times a launch followed by clFinish, while BLOCKED launches wait for a user event on another
 * queue. A tracer must see 1 + SYNCS + BLOCKED launches.
 */
#include "opencl_common.h"

int main(int argc, char **argv) {
    long syncs = argc > 2 ? atol(argv[1]) : 0;
    if (syncs < 1) {
        fprintf(stderr, "usage: sync_cost SYNCS BLOCKED [PLATFORM_SUBSTRING]\n");
        return 2;
    }
    open_device(argc > 3 ? argv[3] : "");
    cl_command_queue busy = new_queue(0), stuck = new_queue(0);
    launch(busy, tick, NULL, NULL);
    CHECK(clFinish(busy));

    /* A buffer of its own, or the runtime may order the two queues' commands. */
    ticks = CHECKED(clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(cl_uint), NULL, &status));
    cl_kernel tock = new_kernel("tock");
    cl_event gate = new_gate();
    for (long i = 0; i < atol(argv[2]); i++)
        launch(stuck, tock, i == 0 ? gate : NULL, NULL);

    uint64_t start = now_ns();
    for (long i = 0; i < syncs; i++) {
        launch(busy, tick, NULL, NULL);
        CHECK(clFinish(busy));
    }
    printf("sync_ns=%.0f\n", (double)(now_ns() - start) / (double)syncs);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(stuck));
    return 0;
}
