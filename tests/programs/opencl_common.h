/* What the OpenCL test programs share: a context on the first device, and a kernel `tick`. */
#ifndef OPENCL_COMMON_H
#define OPENCL_COMMON_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(call) check_status((call), __FILE__, __LINE__)
/* For calls that return an object and take `&status` as their last argument. */
#define CHECKED(call) ((__typeof__(call))check_object((call), __FILE__, __LINE__))

static __thread cl_int status;
static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_program program;
static cl_kernel tick;
static cl_mem ticks;

static inline void check_status(cl_int error, const char *file, int line) {
    if (error != CL_SUCCESS) {
        fprintf(stderr, "%s:%d: error %d\n", file, line, error);
        exit(1);
    }
}

static inline void *check_object(void *object, const char *file, int line) {
    check_status(status, file, line);
    return object;
}

static inline uint64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000u + (uint64_t)time.tv_nsec;
}

/* A kernel of `program`, whose argument is the buffer `ticks`. */
static inline cl_kernel new_kernel(const char *name) {
    cl_kernel kernel = CHECKED(clCreateKernel(program, name, &status));
    CHECK(clSetKernelArg(kernel, 0, sizeof ticks, &ticks));
    return kernel;
}

/* Uses the first platform whose name contains `wanted`. */
static inline void open_context(const char *wanted) {
    cl_platform_id platforms[16];
    cl_uint count;
    CHECK(clGetPlatformIDs(16, platforms, &count));
    for (cl_uint i = 0; i < count && i < 16 && !platform; i++) {
        char name[256];
        CHECK(clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL));
        platform = strstr(name, wanted) ? platforms[i] : NULL;
    }
    CHECK(platform ? CL_SUCCESS : CL_INVALID_PLATFORM);
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = CHECKED(clCreateContext(NULL, 1, &device, NULL, NULL, &status));
}

/* The same, with the kernel `tick`. Enqueues nothing. */
static inline void open_device(const char *wanted) {
    open_context(wanted);
    cl_uint zero = 0;
    const char *source = "kernel void tick(global uint *n) { atomic_inc(n); }"
                         "kernel void tock(global uint *n) { atomic_add(n, 100); }";
    program = CHECKED(clCreateProgramWithSource(context, 1, &source, NULL, &status));
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    ticks = CHECKED(clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zero, &zero, &status));
    tick = new_kernel("tick");
}

static inline cl_command_queue new_queue(cl_command_queue_properties flags) {
    return CHECKED(clCreateCommandQueue(context, device, flags, &status));
}

/* Launches one work-item, after `gate` if that is not null. */
static inline void launch(cl_command_queue queue, cl_kernel kernel, cl_event gate, cl_event *event) {
    const size_t one = 1;
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, gate != NULL,
                                 gate ? &gate : NULL, event));
}

static inline cl_event new_gate(void) { return CHECKED(clCreateUserEvent(context, &status)); }

struct scenario {
    const char *name;
    void (*run)(void);
};
#define SCENARIO(function) {#function, function}

/* `scenarios` ends with a null name. */
static inline void run_scenario(const struct scenario *scenarios, const char *name) {
    while (scenarios->name && strcmp(scenarios->name, name) != 0)
        scenarios++;
    if (!scenarios->name) {
        fprintf(stderr, "no scenario %s\n", name);
        exit(2);
    }
    scenarios->run();
}

#endif
