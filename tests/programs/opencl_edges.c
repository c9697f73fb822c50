/* opencl_edges SCENARIO: programs in which a test knows what waits for what. */
#include "opencl_common.h"
#include <unistd.h>

static cl_command_queue queue;

/* The commands, in order: tick, tock, marker, and on the other queue barrier and tick. */
static void waits(void) {
    cl_command_queue other = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_kernel tock = new_kernel("tock");
    cl_event gate = new_gate(), first, second;
    launch(queue, tick, gate, &first);
    launch(queue, tock, first, &second);
    CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL));
    CHECK(clEnqueueBarrierWithWaitList(other, 2, (cl_event[]){first, second}, NULL));
    launch(other, tick, NULL, NULL);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(queue));
    CHECK(clWaitForEvents(1, &second));
    CHECK(clFinish(other));
    CHECK(clReleaseKernel(tock));
    CHECK(clReleaseCommandQueue(other));
}

static cl_int state(cl_event event) {
    cl_int state;
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
    return state;
}

static _Atomic int called;

static void CL_CALLBACK slow(cl_event event, cl_int state, void *data) {
    usleep(30000);
    called = event == data && state == CL_COMPLETE ? 1 : 2;
}

/* Polls for at least 30 ms, then once more, and has a callback of 30 ms. */
static void polls(void) {
    cl_event gate = new_gate(), done;
    launch(queue, tick, gate, &done);
    CHECK(clSetEventCallback(done, CL_COMPLETE, slow, done));
    CHECK(clFlush(queue));
    CHECK(state(done) == CL_COMPLETE);
    usleep(30000);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    while (state(done) != CL_COMPLETE || !called)
        usleep(100);
    CHECK(state(done) + called - 1);
    usleep(50000);
}

/* Each buffer has its own size, in units of 128 KiB, and gets ten uploads:
 * 1 the same bytes, 2 the same without blocking, 3 the same after a kernel has changed the buffer,
 * 4 other bytes, 5 what was just read from it, 6 that with a change. */
static void uploads(void) {
    enum { UNIT = 128 << 10 };
    static unsigned char data[6][6 * UNIT];
    for (size_t kind = 1; kind <= 6; kind++) {
        unsigned char *bytes = data[kind - 1];
        size_t size = kind * UNIT;
        cl_mem buffer = CHECKED(clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, bytes, &status));
        CHECK(clSetKernelArg(tick, 0, sizeof buffer, kind == 3 || kind >= 5 ? &buffer : &ticks));
        for (int round = 0; round < 10; round++) {
            if (kind >= 5)
                CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, bytes, 0, NULL, NULL));
            if (kind == 4 || kind == 6)
                memset(bytes, round + 1, size);
            CHECK(clEnqueueWriteBuffer(queue, buffer, kind != 2, 0, size, bytes, 0, NULL, NULL));
            launch(queue, tick, NULL, NULL);
            CHECK(clFinish(queue));
        }
        CHECK(clReleaseMemObject(buffer));
    }
}

static cl_kernel built(const char *source, const char *options) {
    cl_program made = CHECKED(clCreateProgramWithSource(context, 1, &source, NULL, &status));
    CHECK(clBuildProgram(made, 0, NULL, options, NULL, NULL));
    return CHECKED(clCreateKernel(made, "k", &status));
}

/* One source, whose header is 1, 2 and 1 again. */
static void header(void) {
    for (int i = 0; i < 3; i++) {
        FILE *file = fopen("size.h", "w");
        fprintf(file, "#define SIZE %d\n", 1 + i % 2);
        fclose(file);
        launch(queue, built("#include \"size.h\"\nkernel void k() { volatile int n = SIZE; }", "-I ."), NULL, NULL);
    }
    CHECK(clFinish(queue));
}

/* Both arguments are set alike, and only one is local memory. */
static void eight_bytes(void) {
    cl_kernel kernel = built("kernel void k(global long *none, local volatile long *one) { *one = 1; }", "");
    for (cl_uint position = 0; position < 4; position++)
        CHECK(clSetKernelArg(kernel, position % 2, 8, NULL));
    launch(queue, kernel, NULL, NULL);
    CHECK(clFinish(queue));
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        SCENARIO(waits), SCENARIO(polls), SCENARIO(uploads), SCENARIO(header), SCENARIO(eight_bytes), {NULL, NULL},
    };
    open_device("");
    queue = new_queue(0);
    run_scenario(scenarios, argv[argc - 1]);
}
