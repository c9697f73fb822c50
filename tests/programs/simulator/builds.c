// Builds a kernel that uses the macros and types of the compiler's own headers.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>

static const char *source =
    "constant sampler_t nearest = CLK_NORMALIZED_COORDS_FALSE | CLK_FILTER_NEAREST;\n"
    "kernel void ordinary(global float *out, read_only image2d_t in) {\n"
    "  local float shared[64];\n"
    "  shared[get_local_id(0)] = read_imagef(in, nearest, (int2)(0, 0)).x * M_PI_F;\n"
    "  barrier(CLK_LOCAL_MEM_FENCE);\n"
    "  out[get_global_id(0)] = shared[0] < FLT_MAX ? shared[1] : INFINITY;\n"
    "}\n";

int main(void) {
  cl_platform_id platform;
  cl_device_id device;
  if (clGetPlatformIDs(1, &platform, NULL) ||
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
    return 2;
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  cl_int status = clBuildProgram(program, 1, &device, "", NULL, NULL);
  static char log[1 << 16];
  clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
  fputs(log, stderr);
  return status != CL_SUCCESS;
}
