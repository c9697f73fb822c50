/* opencl_commands GROUP...
 *
 * Makes every kind of enqueue call, and prints all that a program can observe of queues and
 * events. The output must be the same with and without a tracer.
 */
#include "opencl_common.h"

#include <CL/cl_ext.h>

enum { SIDE = 16, PIXEL = 4, BYTES = SIDE * SIDE * PIXEL };

static const size_t origin[3] = {0, 0, 0};
static unsigned char host[BYTES];
static cl_command_queue queue;

static cl_mem new_buffer(void) {
    return CHECKED(clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, NULL, &status));
}

static void print_sum(const char *what, const unsigned char *bytes) {
    unsigned sum = 0;
    for (int i = 0; i < BYTES; i++)
        sum = sum * 31 + bytes[i];
    printf("%s: %u\n", what, sum);
}

static void print_ticks(void) {
    cl_uint count;
    CHECK(clEnqueueReadBuffer(queue, ticks, CL_TRUE, 0, sizeof count, &count, 0, NULL, NULL));
    printf("ticks: %u\n", count);
}

/* 10 commands. */
static void buffers(void) {
    cl_mem a = new_buffer(), b = new_buffer();
    const size_t region[3] = {8, 4, 2};
    const cl_uint pattern = 0x01020304;
    CHECK(clEnqueueWriteBuffer(queue, a, CL_FALSE, 0, BYTES, host, 0, NULL, NULL));
    CHECK(clEnqueueFillBuffer(queue, b, &pattern, sizeof pattern, 0, BYTES, 0, NULL, NULL));
    CHECK(clEnqueueCopyBuffer(queue, a, b, 0, 512, 100, 0, NULL, NULL));
    CHECK(clEnqueueWriteBufferRect(queue, b, CL_TRUE, origin, origin, region, 16, 64, 0, 0, host, 0,
                                   NULL, NULL));
    CHECK(clEnqueueCopyBufferRect(queue, b, a, origin, origin, region, 0, 0, 0, 0, 0, NULL, NULL));
    CHECK(clEnqueueReadBufferRect(queue, a, CL_TRUE, origin, origin, region, 0, 0, 0, 0, host, 0,
                                  NULL, NULL));
    CHECK(clEnqueueMigrateMemObjects(queue, 1, &a, 0, 0, NULL, NULL));
    unsigned char *mapped = CHECKED(
        clEnqueueMapBuffer(queue, b, CL_TRUE, CL_MAP_READ, 0, BYTES, 0, NULL, NULL, &status));
    print_sum("mapped", mapped);
    CHECK(clEnqueueUnmapMemObject(queue, b, mapped, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(queue, a, CL_TRUE, 0, 256, host, 0, NULL, NULL));
    print_sum("read", host);
}

/* 8 commands. */
static void images(void) {
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = SIDE, .image_height = SIDE};
    cl_mem a = CHECKED(clCreateImage(context, 0, &format, &shape, NULL, &status));
    cl_mem b = CHECKED(clCreateImage(context, 0, &format, &shape, NULL, &status));
    cl_mem buffer = new_buffer();
    const size_t all[3] = {SIDE, SIDE, 1}, part[3] = {4, 2, 1};
    const cl_uint colour[4] = {1, 2, 3, 4};
    size_t pitch;
    CHECK(clEnqueueWriteImage(queue, a, CL_FALSE, origin, all, 0, 0, host, 0, NULL, NULL));
    CHECK(clEnqueueFillImage(queue, b, colour, origin, all, 0, NULL, NULL));
    CHECK(clEnqueueCopyImage(queue, a, b, origin, origin, part, 0, NULL, NULL));
    CHECK(clEnqueueCopyImageToBuffer(queue, b, buffer, origin, all, 0, 0, NULL, NULL));
    CHECK(clEnqueueCopyBufferToImage(queue, buffer, a, 0, origin, part, 0, NULL, NULL));
    void *mapped = CHECKED(clEnqueueMapImage(queue, a, CL_TRUE, CL_MAP_READ, origin, all, &pitch,
                                             NULL, 0, NULL, NULL, &status));
    CHECK(clEnqueueUnmapMemObject(queue, a, mapped, 0, NULL, NULL));
    CHECK(clEnqueueReadImage(queue, a, CL_TRUE, origin, all, 0, 0, host, 0, NULL, NULL));
    print_sum("image", host);
}

/* 6 commands. */
static void svm(void) {
    void *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);
    const void *list[] = {shared};
    const cl_uchar pattern = 7;
    CHECK(clEnqueueSVMMemFill(queue, shared, &pattern, 1, BYTES, 0, NULL, NULL));
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, shared, host, 64, 0, NULL, NULL));
    CHECK(clEnqueueSVMMigrateMem(queue, 1, list, NULL, 0, 0, NULL, NULL));
    CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, shared, BYTES, 0, NULL, NULL));
    print_sum("shared", shared);
    CHECK(clEnqueueSVMUnmap(queue, shared, 0, NULL, NULL));
    CHECK(clEnqueueSVMFree(queue, 1, &shared, NULL, NULL, 0, NULL, NULL));
}

/* 4 commands. */
static void markers(void) {
    cl_event marker;
    CHECK(clEnqueueMarker(queue, &marker));
    CHECK(clEnqueueBarrier(queue));
    CHECK(clEnqueueMarkerWithWaitList(queue, 1, &marker, NULL));
    CHECK(clEnqueueBarrierWithWaitList(queue, 1, &marker, NULL));
    CHECK(clReleaseEvent(marker));
}

/* 2 commands. PoCL aborts on this call. */
static void wait_for_events(void) {
    cl_event marker;
    CHECK(clEnqueueMarker(queue, &marker));
    CHECK(clEnqueueWaitForEvents(queue, 1, &marker));
}

/* 4 of `tick` and 3 of `tock`, from objects that are likely to share an address, and a read. */
static void kernels(void) {
    for (int i = 0; i < 6; i++) {
        cl_kernel kernel = new_kernel(i % 2 ? "tock" : "tick");
        launch(queue, kernel, NULL, NULL);
        CHECK(clFinish(queue));
        CHECK(clReleaseKernel(kernel));
    }
    CHECK(clEnqueueTask(queue, tick, 0, NULL, NULL));
    print_ticks();
}

/* 3,000 of `tick` and 2,000 of `tock`, each from an object of its own, in runs of one kernel. */
static void kernel_for_each_launch(void) {
    for (int i = 0; i < 5000; i++) {
        cl_kernel kernel = new_kernel(i % 50 < 30 ? "tick" : "tock");
        launch(queue, kernel, NULL, NULL);
        CHECK(clFinish(queue));
        CHECK(clReleaseKernel(kernel));
    }
}

static void CL_CALLBACK greet(void *argument) { printf("native: %d\n", *(int *)argument); }

/* 1 command. */
static void native(void) {
    int argument = 42;
    CHECK(clEnqueueNativeKernel(queue, greet, &argument, sizeof argument, 0, NULL, NULL, 0, NULL,
                                NULL));
}

#define LOOK_UP(name) ((name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name))

/* 2 replays of a command buffer, and a read. */
static void command_buffer(void) {
    const size_t one = 1;
    cl_event event;
    cl_command_buffer_khr buffer = CHECKED(LOOK_UP(clCreateCommandBufferKHR)(1, &queue, NULL, &status));
    CHECK(LOOK_UP(clCommandNDRangeKernelKHR)(buffer, NULL, NULL, tick, 1, NULL, &one, &one, 0, NULL,
                                             NULL, NULL));
    CHECK(LOOK_UP(clFinalizeCommandBufferKHR)(buffer));
    CHECK(LOOK_UP(clEnqueueCommandBufferKHR)(0, NULL, buffer, 0, NULL, &event));
    CHECK(clWaitForEvents(1, &event));
    CHECK(clFinish(queue));
    CHECK(LOOK_UP(clEnqueueCommandBufferKHR)(1, &queue, buffer, 0, NULL, NULL));
    CHECK(clFinish(queue));
    print_ticks();
}

/* No command: the runtime refuses each call. */
static void refused(void) {
    const size_t one = 1, four[] = {1, 1, 1, 1};
    cl_event event = (cl_event)host;
    printf("no queue: %d\n", clEnqueueNDRangeKernel(NULL, tick, 1, NULL, &one, NULL, 0, NULL, &event));
    printf("4 dimensions: %d\n", clEnqueueNDRangeKernel(queue, tick, 4, NULL, four, NULL, 0, NULL, &event));
    printf("too long: %d\n", clEnqueueReadBuffer(queue, ticks, CL_TRUE, 0, BYTES, host, 0, NULL, &event));
    printf("no image: %d\n", clEnqueueReadImage(queue, NULL, CL_TRUE, origin, NULL, 0, 0, host, 0, NULL, NULL));
    void *mapped = clEnqueueMapBuffer(queue, ticks, CL_TRUE, CL_MAP_READ, 0, BYTES, 0, NULL, NULL, &status);
    printf("map: %p %d\n", mapped, status);
    printf("no events: %d\n", clWaitForEvents(0, NULL));
    printf("event untouched: %d\n", event == (cl_event)host);
    cl_command_queue none = clCreateCommandQueue(context, NULL, 0, &status);
    printf("no device: %p %d\n", (void *)none, status);
}

static cl_uint references(cl_event event) {
    cl_uint count;
    CHECK(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof count, &count, NULL));
    return count;
}

static void print_times(const char *when, cl_event event) {
    cl_ulong time = 0;
    cl_int error = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL);
    printf("  %s: error %d, time given %d\n", when, error, time != 0);
}

/* 2 commands. Returns the event of the first, whose queue is gone. */
static cl_event inspect(const char *title, cl_command_queue subject) {
    cl_ulong flags, list[8] = {0};
    size_t size = 99;
    CHECK(clGetCommandQueueInfo(subject, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL));
    cl_int error = clGetCommandQueueInfo(subject, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size);
    printf("%s: flags %lu, list error %d, %zu bytes: %lx %lx %lx\n", title, flags, error, size,
           list[0], list[1], list[2]);

    /* Behind another command, so that no runtime has started to work on it. */
    cl_event gate = new_gate(), event;
    launch(subject, tick, gate, NULL);
    launch(subject, tick, gate, &event);
    printf("  references while blocked: %u\n", references(event));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(subject));
    print_times("finished", event);
    CHECK(clReleaseCommandQueue(subject));
    print_times("queue released", event);
    return event;
}

static cl_command_queue from_list(const cl_queue_properties *list) {
    return CHECKED(clCreateCommandQueueWithProperties(context, device, list, &status));
}

/* 12 commands. */
static void queues(void) {
    const cl_queue_properties empty[] = {0}, plain[] = {CL_QUEUE_PROPERTIES, 0, 0};
    const cl_queue_properties profiled[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    cl_event first = inspect("profiled", new_queue(CL_QUEUE_PROFILING_ENABLE));
    inspect("plain", new_queue(0));
    print_times("of the first queue", first);
    inspect("no list", from_list(NULL));
    inspect("empty list", from_list(empty));
    inspect("plain list", from_list(plain));
    inspect("profiled list", from_list(profiled));
}

/* Removed in OpenCL 1.1, and declared only with a warning. AMD's runtime still has it. */
cl_int clSetCommandQueueProperty(cl_command_queue, cl_command_queue_properties, cl_bool,
                                 cl_command_queue_properties *);

/* 4 commands. */
static void toggled(void) {
    for (cl_bool enable = CL_FALSE; enable <= CL_TRUE; enable++) {
        cl_command_queue_properties old;
        cl_command_queue subject = new_queue(enable ? 0 : CL_QUEUE_PROFILING_ENABLE);
        CHECK(clSetCommandQueueProperty(subject, CL_QUEUE_PROFILING_ENABLE, enable, &old));
        printf("was %lu\n", old);
        inspect("toggled", subject);
    }
}

static void unknown_extension(void) {
    void *found = clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueWaitSignalAMD");
    printf("found: %d\n", found != NULL);
}

/* 1 launch, between the two times that it prints. */
static void placed(void) {
    const size_t grid[] = {8, 6}, group[] = {4, 2};
    printf("%lu\n", now_ns());
    CHECK(clEnqueueNDRangeKernel(queue, tick, 2, NULL, grid, group, 0, NULL, NULL));
    CHECK(clFinish(queue));
    printf("%lu\n", now_ns());
}

int main(int argc, char **argv) {
    static const struct scenario groups[] = {
        SCENARIO(buffers), SCENARIO(images),  SCENARIO(svm),    SCENARIO(markers),
        SCENARIO(kernels), SCENARIO(kernel_for_each_launch), SCENARIO(refused), SCENARIO(queues), SCENARIO(wait_for_events),
        SCENARIO(native),  SCENARIO(toggled), SCENARIO(placed), SCENARIO(command_buffer),
        SCENARIO(unknown_extension), {NULL, NULL},
    };
    for (int i = 0; i < BYTES; i++)
        host[i] = (unsigned char)(i * 7);
    open_device("");
    queue = new_queue(0);
    for (int i = 1; i < argc; i++) {
        run_scenario(groups, argv[i]);
        CHECK(clFinish(queue));
    }
    CHECK(clReleaseCommandQueue(queue));
    return 0;
}
