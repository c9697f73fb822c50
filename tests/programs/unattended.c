/* unattended LAUNCHES MILLISECONDS [PLATFORM_SUBSTRING]
 *
 * Flushes LAUNCHES short kernels and never asks about them. The process ends with _exit after
 * MILLISECONDS, while its main thread is stuck in clFinish on another queue. A tracer that has kept
 * up has recorded 1 + LAUNCHES launches by then.
 */
#include "opencl_common.h"

#include <pthread.h>
#include <unistd.h>

static void *end_after(void *milliseconds) {
    usleep(1000 * (useconds_t)atoi(milliseconds));
    _exit(0);
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "usage: unattended LAUNCHES MILLISECONDS [PLATFORM_SUBSTRING]\n");
        return 2;
    }
    open_device(argc > 3 ? argv[3] : "");
    cl_command_queue queue = new_queue(0), stuck = new_queue(0);
    launch(queue, tick, NULL, NULL);
    CHECK(clFinish(queue));
    cl_event gate = new_gate();
    CHECK(clEnqueueMarkerWithWaitList(stuck, 1, &gate, NULL));

    for (int i = 0; i < atoi(argv[1]); i++)
        launch(queue, tick, NULL, NULL);
    CHECK(clFlush(queue));
    pthread_t timer;
    CHECK(pthread_create(&timer, NULL, end_after, argv[2]));
    CHECK(clFinish(stuck));
    return 1;
}
