/* opencl_calls SCENARIO: calls whose records a test knows beforehand. */
#include "opencl_common.h"
#include <signal.h>

static cl_command_queue queue;

static cl_mem buffer(cl_mem_flags flags, size_t size, void *from) {
    return CHECKED(clCreateBuffer(context, flags, size, from, &status));
}

static cl_program built(const char *source, const char *options) {
    cl_program made = CHECKED(clCreateProgramWithSource(context, 1, &source, NULL, &status));
    printf("build %d\n", clBuildProgram(made, 0, NULL, options, NULL, NULL));
    return made;
}

/* Beside the 4 bytes of `ticks`: 3000 at the peak, and 200 at the end. */
static void memory(void) {
    static char data[1000];
    cl_mem whole = buffer(CL_MEM_COPY_HOST_PTR, sizeof data, data);
    cl_mem part = CHECKED(clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION,
                                            &(cl_buffer_region){0, 100}, &status));
    CHECK(clRetainMemObject(whole));
    CHECK(clReleaseMemObject(whole));
    CHECK(clReleaseMemObject(whole));
    void *shared[] = {clSVMAlloc(context, 0, 1500, 0), clSVMAlloc(context, 0, 300, 0)};
    buffer(0, 200, NULL);
    CHECK(clReleaseMemObject(part));
    CHECK(clEnqueueSVMFree(queue, 2, shared, NULL, NULL, 0, NULL, NULL));
    CHECK(clFinish(queue));
}

/* Three kernels named `k`: the same source with the same options is the same kernel. */
static void variants(void) {
    const char *sources[] = {"kernel void k() {}", "kernel void k() { }"};
    for (int i = 0; i < 4; i++) {
        cl_program made = built(sources[i == 2], i == 3 ? "-DOTHER" : "");
        cl_kernel kernel = CHECKED(clCreateKernel(made, "k", &status));
        CHECK(clReleaseProgram(made));
        launch(queue, kernel, NULL, NULL);
        CHECK(clFinish(queue));
        CHECK(clReleaseKernel(kernel));
    }
}

static void local_memory(void) {
    cl_program made = built("kernel void stage(local volatile int *a, local volatile int *b) { *a = *b; }", "");
    cl_kernel kernel = CHECKED(clCreateKernel(made, "stage", &status));
    CHECK(clSetKernelArg(kernel, 0, 1024, NULL));
    for (size_t size = 3072; size < 32768; size += 28672) {
        CHECK(clSetKernelArg(kernel, 1, size, NULL));
        launch(queue, kernel, NULL, NULL);
    }
    CHECK(clFinish(queue));
}

static void parts(void) {
    cl_device_id halves[2];
    const cl_device_partition_property counts[] = {CL_DEVICE_PARTITION_BY_COUNTS, 1, 1, 0, 0};
    CHECK(clCreateSubDevices(device, counts, 2, halves, NULL));
    context = CHECKED(clCreateContext(NULL, 2, halves, NULL, NULL, &status));
    for (int i = 0; i < 2; i++) {
        cl_command_queue own = CHECKED(clCreateCommandQueue(context, halves[i], 0, &status));
        CHECK(clEnqueueMarkerWithWaitList(own, 0, NULL, NULL));
        CHECK(clFinish(own));
    }
}

#define SHOW(call) printf("%s: %d\n", #call, call)

/* Each prints its code, and nothing is stored where a call fails. */
static void errors(void) {
    const size_t global = 100, local = 64, origin[3] = {0}, region[] = {1, 1, 1};
    cl_event event = NULL, done;
    cl_ulong time = 7;
    built("kernel void k() { int unused; nowhere(); }", "");
    for (int i = 0; i < 40; i++)
        SHOW(clEnqueueNDRangeKernel(queue, tick, 1, NULL, &global, &local, 0, NULL, &event));
    launch(queue, tick, NULL, &done);
    CHECK(clFinish(queue));
    SHOW(clEnqueueNDRangeKernel(NULL, tick, 1, NULL, &global, NULL, 0, NULL, NULL));
    SHOW(clEnqueueNDRangeKernel(queue, tick, 9, NULL, &global, NULL, 0, NULL, NULL));
    SHOW(clEnqueueReadImage(queue, ticks, CL_TRUE, origin, region, 0, 0, &time, 0, NULL, NULL));
    SHOW(clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
    SHOW(clGetEventInfo(done, CL_EVENT_REFERENCE_COUNT, 1, &time, NULL));
    SHOW(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, 1, &time, NULL));
    SHOW(clGetDeviceInfo(device, 0x4FFF, sizeof time, &time, NULL));
    SHOW(clReleaseMemObject(NULL));
    SHOW((clCreateCommandQueue(context, device, 1 << 20, &status), status));
    SHOW((clCreateCommandQueueWithProperties(context, device, (cl_ulong[]){1, 1, 0}, &status), status));
    SHOW((clEnqueueMapBuffer(queue, ticks, CL_TRUE, CL_MAP_READ, 0, 99, 0, NULL, NULL, &status), status));
    printf("%d %d\n", event == NULL, (int)time);
}

static void killed_in_storm(void) {
    for (int i = 0; i < 20000; i++) {
        launch(queue, tick, NULL, NULL);
        if (i % 100 == 0 && i < 15000)
            CHECK(clFinish(queue));
    }
    raise(SIGKILL);
}

/* In the middle of a storm, launches of the same kernel and sizes are refused. */
static void refused_in_storm(void) {
    const size_t one = 1;
    for (int i = 0; i < 10000; i++) {
        launch(queue, tick, NULL, NULL);
        if (i % 100 == 99) {
            cl_int error = clEnqueueNDRangeKernel(queue, tick, 0, NULL, &one, &one, 0, NULL, NULL);
            CHECK(error - CL_INVALID_WORK_DIMENSION);
            CHECK(clFinish(queue));
        }
    }
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        SCENARIO(memory), SCENARIO(variants),        SCENARIO(local_memory), SCENARIO(parts),
        SCENARIO(errors), SCENARIO(killed_in_storm), SCENARIO(refused_in_storm), {NULL, NULL},
    };
    open_device("");
    queue = new_queue(0);
    run_scenario(scenarios, argv[argc - 1]);
}
