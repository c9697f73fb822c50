/* Checks the effect of copies, fills and the modelled kernels, through OpenCL. */
#include "../opencl_common.h"

enum { LARGEST = 9 << 20 };
static unsigned char *source, *model, *seen;
static cl_command_queue queue;

static cl_mem new_buffer(size_t size) {
    return CHECKED(clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, &status));
}

static void expect(cl_mem buffer, size_t size, const char *what) {
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, seen, 0, NULL, NULL));
    if (memcmp(seen, model, size) != 0) {
        fprintf(stderr, "wrong data after %s, in %zu bytes\n", what, size);
        exit(1);
    }
}

static void linear(size_t size) {
    cl_mem from = new_buffer(size), to = new_buffer(size);
    CHECK(clEnqueueWriteBuffer(queue, from, CL_TRUE, 0, size, source, 0, NULL, NULL));
    CHECK(clEnqueueCopyBuffer(queue, from, to, 0, 0, size, 0, NULL, NULL));
    memcpy(model, source, size);
    expect(to, size, "a whole copy");

    const size_t offsets[][3] = {{1, 2, 7}, {4, 8, 13}, {16, 48, 64}, {4, 12, 20}};
    for (size_t i = 0; i < 4; i++) {
        size_t start = offsets[i][0], target = offsets[i][1], length = size - offsets[i][2];
        CHECK(clEnqueueCopyBuffer(queue, from, to, start, target, length, 0, NULL, NULL));
        memcpy(model + target, source + start, length);
        expect(to, size, "a copy with offsets");
    }
    for (size_t width = 1; width <= 128; width *= 2) {
        size_t length = (size / width - 2) * width;
        CHECK(clEnqueueFillBuffer(queue, to, source + width, width, width, length, 0, NULL, NULL));
        for (size_t at = width; at <= length; at += width)
            memcpy(model + at, source + width, width);
        expect(to, size, "a fill");
    }
    CHECK(clReleaseMemObject(from));
    CHECK(clReleaseMemObject(to));
}

/* A box of 3 x 5 x 2 units, moved between buffers of different pitches. */
static void rectangle(size_t unit) {
    const size_t size = 4096 * unit, region[] = {3 * unit, 5, 2};
    const size_t start[] = {unit, 2, 1}, target[] = {2 * unit, 1, 3};
    cl_mem from = new_buffer(size), to = new_buffer(size);
    memset(model, 0, size);
    CHECK(clEnqueueWriteBuffer(queue, from, CL_TRUE, 0, size, source, 0, NULL, NULL));
    CHECK(clEnqueueWriteBuffer(queue, to, CL_TRUE, 0, size, model, 0, NULL, NULL));
    CHECK(clEnqueueCopyBufferRect(queue, from, to, start, target, region, 8 * unit, 64 * unit,
                                  16 * unit, 256 * unit, 0, NULL, NULL));
    for (size_t z = 0; z < 2; z++)
        for (size_t y = 0; y < 5; y++)
            memcpy(model + (2 + 16 * (y + 1) + 256 * (z + 3)) * unit,
                   source + (1 + 8 * (y + 2) + 64 * (z + 1)) * unit, 3 * unit);
    expect(to, size, "a rectangular copy");
}

static void data(void) {
    source = malloc(LARGEST), model = malloc(LARGEST), seen = malloc(LARGEST);
    for (size_t i = 0; i < LARGEST; i++)
        source[i] = (unsigned char)(i * 2654435761u >> 13);
    const size_t sizes[] = {1001, 4096, 70001, LARGEST};
    for (size_t i = 0; i < 4; i++)
        linear(sizes[i]);
    for (size_t unit = 1; unit <= 16; unit *= 4)
        rectangle(unit);
}

static void kernels(void) {
    const char *text = "kernel void sim_wait(volatile global uint *w) { while (!*w); }"
                       "kernel void sim_set(global uint *w) { *w = 1; }"
                       "kernel void sim_sleep(ulong ns, global uint *w) { *w = ns; }";
    program = CHECKED(clCreateProgramWithSource(context, 1, &text, NULL, &status));
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    cl_kernel sleep = CHECKED(clCreateKernel(program, "sim_sleep", &status));
    const cl_ulong duration = 30000000;
    CHECK(clSetKernelArg(sleep, 0, sizeof duration, &duration));
    CHECK(clSetKernelArg(sleep, 1, sizeof ticks, &ticks));

    cl_command_queue other = new_queue(CL_QUEUE_PROFILING_ENABLE);
    cl_event waiting, sleeping;
    cl_int state;
    cl_ulong start, end;
    launch(queue, new_kernel("sim_wait"), NULL, &waiting);
    CHECK(clFlush(queue));
    launch(other, sleep, NULL, &sleeping);
    CHECK(clFinish(other));
    CHECK(clGetEventInfo(waiting, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
    launch(other, new_kernel("sim_set"), NULL, NULL);
    CHECK(clFinish(other));
    CHECK(clFinish(queue));
    CHECK(clGetEventProfilingInfo(sleeping, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
    CHECK(clGetEventProfilingInfo(sleeping, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
    /* The runtime's conversion from ticks is not exact. */
    printf("waited %d, slept %d\n", state != CL_COMPLETE, end - start > duration / 2);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {SCENARIO(data), SCENARIO(kernels), {0}};
    open_device("AMD");
    queue = new_queue(0);
    run_scenario(scenarios, argv[argc - 1]);
}
