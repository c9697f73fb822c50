/* Programs that use somebody else's library with one mistake that its users often make.
 * PROGRAM NAME [fixed], as for twins.c; without arguments, the names. The platform is chosen as there.
 * A name that ends in /gpu is left out on a CPU, where that mistake is not the largest cost. */
#include "../../opencl_common.h"

static int fixed, is_gpu;

static inline int run_case(const struct scenario *cases, int argc, char **argv) {
    fixed = argc > 2;
    if (argc == 2 && strcmp(argv[1], "slow-build") == 0) {
        setenv("CUDA_CACHE_DISABLE", "1", 1);
        setenv("POCL_KERNEL_CACHE", "0", 1);
    }
    const char *wanted = getenv("TWINS_PLATFORM");
    open_context(wanted ? wanted : "");
    cl_device_type type;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL));
    is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0;
    if (argc > 1) run_scenario(cases, argv[1]);
    for (; argc == 1 && cases->name; cases++)
        if (is_gpu || !strstr(cases->name, "/gpu")) puts(cases->name);
    return 0;
}

static inline cl_mem new_buffer(size_t bytes, void *from) {
    return CHECKED(clCreateBuffer(context, from ? CL_MEM_COPY_HOST_PTR : 0, bytes, from, &status));
}
