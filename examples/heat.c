/* Heat spreads along a rod that is warmed at some points. It has three common faults, and
 * -DFIXED=1, 2 or 3 fixes that many of them: see docs/guide.md.
 *
 *   cc -O1 -g heat.c -o heat -lOpenCL
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef FIXED
#define FIXED 0
#endif

enum { CELLS = 16384, HEATERS = 2048, FRAMES = 20, STEPS = 500 };

static const char *SOURCE =
    "kernel void spread(global const float *from, global float *to, global const float *heat) {\n"
    "  int i = get_global_id(0), mask = get_global_size(0) - 1;\n"
    "  to[i] = 0.25f * (from[(i - 1) & mask] + 2 * from[i] + from[(i + 1) & mask]) + heat[i / 8];\n"
    "}";

static cl_int status;

static void check(cl_int error) {
    if (error != CL_SUCCESS) {
        fprintf(stderr, "heat: OpenCL error %d\n", error);
        exit(1);
    }
}

static cl_kernel build(cl_context context) {
    cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, &status);
    check(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "spread", &status);
    check(clReleaseProgram(program));
    return kernel;
}

static void set_heaters(cl_command_queue queue, cl_mem heat, int frame) {
    static float power[HEATERS];
    for (int i = 0; i < HEATERS; i++) power[i] = (i + frame) % 7 * 0.001f;
#if FIXED < 1
    for (int i = 0; i < HEATERS; i++)
        check(clEnqueueWriteBuffer(queue, heat, CL_TRUE, 4 * i, 4, &power[i], 0, NULL, NULL));
#else
    check(clEnqueueWriteBuffer(queue, heat, CL_TRUE, 0, sizeof power, power, 0, NULL, NULL));
#endif
}

static void advance(cl_command_queue queue, cl_kernel spread, cl_mem rod[2], cl_mem heat) {
    const size_t cells = CELLS, group = 256;
    for (int step = 0; step < STEPS; step++) {
        cl_mem arguments[] = {rod[step % 2], rod[1 - step % 2], heat};
        for (int i = 0; i < 3; i++) check(clSetKernelArg(spread, i, sizeof(cl_mem), &arguments[i]));
        check(clEnqueueNDRangeKernel(queue, spread, 1, NULL, &cells, &group, 0, NULL, NULL));
#if FIXED < 2
        check(clFinish(queue));
#endif
    }
}

int main(void) {
    static float cells[CELLS];
    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL));
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    cl_mem heat = clCreateBuffer(context, CL_MEM_READ_ONLY, 4 * HEATERS, NULL, &status), rod[2];
    for (int i = 0; i < 2; i++)
        rod[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof cells, cells, &status);

    cl_kernel spread = NULL;
    for (int frame = 0; frame < FRAMES; frame++) {
        if (FIXED < 3 && spread) check(clReleaseKernel(spread));
        if (FIXED < 3 || !spread) spread = build(context);
        set_heaters(queue, heat, frame);
        advance(queue, spread, rod, heat);
    }
    check(clEnqueueReadBuffer(queue, rod[0], CL_TRUE, 0, sizeof cells, cells, 0, NULL, NULL));
    printf("the middle of the rod is at %.2f degrees\n", cells[CELLS / 2]);
    return 0;
}
