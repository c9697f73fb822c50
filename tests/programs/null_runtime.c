/* An OpenCL runtime that does nothing, at once: enough for launch_storm.c with STORM_NOVERIFY=1.
 * Under it, all that a launch costs is the tracer's. It also stands in for a loader without layers.
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
#ifndef PLATFORM
#define PLATFORM "null"
#endif

static atomic_uintptr_t objects;
static _Thread_local uintptr_t commands;

/* Handles are only numbers. An event's low bits are its queue. */
enum { QUEUE_BITS = 16 };
static void *create(cl_int *status) {
    if (status)
        *status = CL_SUCCESS;
    return (void *)++objects;
}

static cl_int enqueue(cl_command_queue queue, cl_event *event) {
    if (event)
        *event = (cl_event)(++commands << QUEUE_BITS | (uintptr_t)queue);
    return CL_SUCCESS;
}

#define QUERY cl_uint name, size_t size, void *value, size_t *size_out
#define ANSWER(type, ...)                          \
    do {                                           \
        const type answer[] = {__VA_ARGS__};       \
        if (value && size < sizeof answer)         \
            return CL_INVALID_VALUE;               \
        if (value)                                 \
            memcpy(value, answer, sizeof answer);  \
        if (size_out)                              \
            *size_out = sizeof answer;             \
        return CL_SUCCESS;                         \
    } while (0)

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *list, cl_uint *count) {
    if (list)
        *list = (cl_platform_id)&objects;
    if (count)
        *count = 1;
    return CL_SUCCESS;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *list,
                      cl_uint *count) {
    return clGetPlatformIDs(room, (cl_platform_id *)list, count);
}

cl_int clGetPlatformInfo(cl_platform_id platform, QUERY) { ANSWER(char, PLATFORM); }

cl_int clGetDeviceInfo(cl_device_id device, QUERY) {
    if (name == CL_DEVICE_NAME)
        ANSWER(char, PLATFORM);
    return CL_INVALID_VALUE;
}

cl_int clGetCommandQueueInfo(cl_command_queue queue, QUERY) {
    ANSWER(uintptr_t, name == CL_QUEUE_DEVICE ? (uintptr_t)&objects : 0);
}

cl_int clGetKernelInfo(cl_kernel kernel, QUERY) {
    if (name == CL_KERNEL_FUNCTION_NAME)
        ANSWER(char, "tick");
    return CL_INVALID_VALUE;
}

cl_int clGetEventInfo(cl_event event, QUERY) {
    if (name == CL_EVENT_COMMAND_QUEUE)
        ANSWER(uintptr_t, (uintptr_t)event & ((1 << QUEUE_BITS) - 1));
    ANSWER(cl_int, CL_COMPLETE);
}

cl_int clGetEventProfilingInfo(cl_event event, QUERY) {
    ANSWER(cl_ulong, 1000 + 20 * ((uintptr_t)event >> QUEUE_BITS) + (name == CL_PROFILING_COMMAND_END) * 10);
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *data, cl_int *status) {
    return create(status);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device, cl_bitfield flags, cl_int *status) {
    return create(status);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings, const size_t *lengths,
                                     cl_int *status) {
    return create(status);
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *status) { return create(status); }

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *from, cl_int *status) {
    return create(status);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                              const size_t *global, const size_t *local, cl_uint count, const cl_event *waits,
                              cl_event *event) {
    return enqueue(queue, event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                           void *to, cl_uint count, const cl_event *waits, cl_event *event) {
    return enqueue(queue, event);
}

#define NOTHING(function, ...) \
    cl_int function(__VA_ARGS__) { return CL_SUCCESS; }
NOTHING(clBuildProgram, cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
        void (*notify)(cl_program, void *), void *data)
NOTHING(clSetKernelArg, cl_kernel kernel, cl_uint index, size_t size, const void *value)
NOTHING(clFinish, cl_command_queue queue)
NOTHING(clWaitForEvents, cl_uint count, const cl_event *events)
NOTHING(clRetainEvent, cl_event event)
NOTHING(clReleaseEvent, cl_event event)
NOTHING(clReleaseMemObject, cl_mem memory)
NOTHING(clReleaseKernel, cl_kernel kernel)
NOTHING(clReleaseProgram, cl_program program)
NOTHING(clReleaseCommandQueue, cl_command_queue queue)
NOTHING(clReleaseContext, cl_context context)
