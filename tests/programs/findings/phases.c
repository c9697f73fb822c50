/* phases ranges|hang: launches within ranges, or a wait that never ends. */
#define _GNU_SOURCE
#include "../opencl_common.h"
#include <dlfcn.h>

static void ranges(void) {
    int (*push)(const char *) = dlsym(RTLD_DEFAULT, "roctxRangePushA");
    int (*pop)(void) = dlsym(RTLD_DEFAULT, "roctxRangePop");
    cl_command_queue queue = new_queue(0);
    cl_kernel tock = new_kernel("tock");
    push("all");
    push("enqueues");
    for (int i = 0; i < 3; i++) launch(queue, tock, NULL, NULL);
    pop();
    push("waits");
    launch(queue, tick, NULL, NULL);
    CHECK(clFinish(queue));
    pop();
    pop();
}

static void hang(void) {
    cl_command_queue queue = new_queue(0);
    launch(queue, tick, new_gate(), NULL);
    puts("launched");
    fflush(stdout);
    clFinish(queue);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {SCENARIO(ranges), SCENARIO(hang), {NULL, NULL}};
    open_device("");
    run_scenario(scenarios, argc > 1 ? argv[1] : "");
    return 0;
}
