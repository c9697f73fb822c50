/* The functions that user.c needs, each passed on to a loader that is opened at the first call. */
#include <dlfcn.h>
#include <stdint.h>

typedef intptr_t word;
#define FORWARD(name)                                                                     \
    word name(word a, word b, word c, word d, word e, word f, word g, word h, word i) {   \
        __typeof__(name) *real = dlsym(dlopen("libOpenCL.so.1", RTLD_LAZY), #name);       \
        return real(a, b, c, d, e, f, g, h, i);                                           \
    }

FORWARD(clGetPlatformIDs)
FORWARD(clGetPlatformInfo)
FORWARD(clGetDeviceIDs)
FORWARD(clCreateContext)
FORWARD(clCreateProgramWithSource)
FORWARD(clBuildProgram)
FORWARD(clCreateBuffer)
FORWARD(clCreateKernel)
FORWARD(clSetKernelArg)
FORWARD(clCreateCommandQueue)
FORWARD(clEnqueueNDRangeKernel)
FORWARD(clFinish)
