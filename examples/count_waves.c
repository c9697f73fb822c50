/* Counts the waves of one launch, from inside the program.
 *
 * count_waves BLOCK EVENT, with the numbers that `wavemeter list SQ_WAVES` shows. */
#define CL_TARGET_OPENCL_VERSION 120
#include <stdio.h>
#include <stdlib.h>
#include <wavemeter/cl_amd.h>

static void check(cl_int status) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "count_waves: OpenCL status %d\n", status);
        exit(1);
    }
}

static cl_platform_id platform;

static void *function(const char *name) {
    void *address = clGetExtensionFunctionAddressForPlatform(platform, name);
    check(address ? CL_SUCCESS : CL_INVALID_OPERATION);
    return address;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: count_waves BLOCK EVENT\n");
        return 2;
    }
    cl_ulong block = strtoull(argv[1], NULL, 0), event = strtoull(argv[2], NULL, 0);

    cl_int status;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL));
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status);
    const char *source = "kernel void idle() {}";
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(status);
    check(clBuildProgram(program, 1, &device, "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "idle", &status);
    check(status);
    size_t items = 4096, group = 64;

    clCreatePerfCounterAMD_fn create = function("clCreatePerfCounterAMD");
    clEnqueueBeginPerfCounterAMD_fn begin = function("clEnqueueBeginPerfCounterAMD");
    clEnqueueEndPerfCounterAMD_fn end = function("clEnqueueEndPerfCounterAMD");
    clGetPerfCounterInfoAMD_fn info = function("clGetPerfCounterInfoAMD");
    clReleasePerfCounterAMD_fn release = function("clReleasePerfCounterAMD");

    cl_perfcounter_property properties[] = {CL_PERFCOUNTER_GPU_BLOCK_INDEX, block,
                                            CL_PERFCOUNTER_GPU_EVENT_INDEX, event,
                                            CL_PERFCOUNTER_NONE};
    cl_perfcounter_amd counter = create(device, properties, &status);
    check(status);

    check(begin(queue, 1, &counter, 0, NULL, NULL));
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, NULL));
    check(end(queue, 1, &counter, 0, NULL, NULL));
    check(clFinish(queue));

    cl_ulong waves;
    check(info(counter, CL_PERFCOUNTER_DATA, sizeof waves, &waves, NULL));
    printf("%zu work-items ran as %llu waves\n", items, (unsigned long long)waves);

    check(release(counter));
    check(clReleaseKernel(kernel));
    check(clReleaseProgram(program));
    check(clReleaseCommandQueue(queue));
    check(clReleaseContext(context));
    return 0;
}
