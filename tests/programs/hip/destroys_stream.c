// Launches a graph, waits for it and destroys its stream, while ROCr's event thread is held up.
#include <hip/hip_runtime_api.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CHECK(call) ((call) == hipSuccess ? (void)0 : (fputs(#call " failed\n", stderr), exit(1)))

static atomic_int held;

static void hold(void *unused) {
    (void)unused;
    held = 1;
    usleep(300000);
}

int main(void) {
    hipStream_t other, stream;
    hipGraph_t graph;
    hipGraphExec_t executable;
    void *memory;
    CHECK(hipMalloc(&memory, 4096));
    CHECK(hipStreamCreateWithFlags(&other, hipStreamNonBlocking));
    CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    CHECK(hipMemsetAsync(memory, 1, 4096, stream));
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&executable, graph, NULL, NULL, 0));

    CHECK(hipLaunchHostFunc(other, hold, NULL));
    while (!held)
        usleep(1000);
    CHECK(hipGraphLaunch(executable, stream));
    CHECK(hipStreamSynchronize(stream));
    CHECK(hipGraphExecDestroy(executable));
    CHECK(hipGraphDestroy(graph));
    CHECK(hipStreamDestroy(stream));
    CHECK(hipStreamSynchronize(other));
    usleep(100000);
    return 0;
}
