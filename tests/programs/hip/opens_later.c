/* opens_later LIBRARY [opencl]: runs a HIP scenario from a library opened with RTLD_LOCAL, as
 * Python does. With `opencl`, HSA is already running by then. */

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    cl_platform_id platform;
    cl_device_id device;
    if (argc > 2 && (clGetPlatformIDs(1, &platform, NULL) ||
                     clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL)))
        return 1;
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    int (*run)(const char *, int) = (int (*)(const char *, int))dlsym(library, "run_scenario");
    return run("storm", 7);
}
