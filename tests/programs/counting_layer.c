/* An OpenCL layer that says so whenever the program's clFinish passes through it. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdio.h>

static const cl_icd_dispatch *below;

static cl_int finish(cl_command_queue queue) {
    puts("layer: clFinish");
    return below->clFinish(queue);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_out) {
    if (name != CL_LAYER_API_VERSION || size < sizeof(cl_layer_api_version) || size_out)
        return CL_INVALID_VALUE;
    *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *target, cl_uint *entries_out,
                   const cl_icd_dispatch **table_out) {
    static const cl_icd_dispatch table = {.clFinish = finish};
    const cl_uint ours = sizeof table / sizeof(void *);
    below = target;
    *entries_out = entries < ours ? entries : ours;
    *table_out = &table;
    return CL_SUCCESS;
}
