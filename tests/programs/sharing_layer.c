/* An OpenCL layer that stands in for a runtime with OpenGL sharing, mipmaps and clCreateBufferNV.
 * Its objects are plain buffers and images of the runtime below. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <string.h>

static const cl_icd_dispatch *below;
static cl_mem latest_image;
static cl_uint latest_levels;

static cl_mem from_opengl(cl_context context, cl_mem_flags flags, cl_GLuint name, cl_int *status) {
    static cl_uint contents[64];
    contents[0] = name;
    return below->clCreateBuffer(context, flags | CL_MEM_COPY_HOST_PTR, sizeof contents, contents, status);
}

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *description, void *pixels, cl_int *status) {
    cl_image_desc flat = *description;
    latest_levels = flat.num_mip_levels;
    flat.num_mip_levels = 0;
    return latest_image = below->clCreateImage(context, flags, format, &flat, pixels, status);
}

static cl_int image_info(cl_mem image, cl_image_info name, size_t size, void *value, size_t *size_out) {
    const cl_int status = below->clGetImageInfo(image, name, size, value, size_out);
    if (status == CL_SUCCESS && value && image == latest_image && name == CL_IMAGE_NUM_MIP_LEVELS)
        *(cl_uint *)value = latest_levels;
    return status;
}

static cl_mem nvidia_buffer(cl_context context, cl_mem_flags flags, cl_bitfield more, size_t size, void *host,
                            cl_int *status) {
    return below->clCreateBuffer(context, flags | more, size, host, status);
}

static void *extension(cl_platform_id platform, const char *name) {
    if (!strcmp(name, "clCreateBufferNV")) return __extension__(void *) nvidia_buffer;
    return below->clGetExtensionFunctionAddressForPlatform(platform, name);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_out) {
    if (name != CL_LAYER_API_VERSION || size < sizeof(cl_layer_api_version) || size_out)
        return CL_INVALID_VALUE;
    *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *target, cl_uint *entries_out,
                   const cl_icd_dispatch **table_out) {
    static const cl_icd_dispatch table = {
        .clCreateFromGLBuffer = from_opengl, .clCreateImage = create_image, .clGetImageInfo = image_info,
        .clGetExtensionFunctionAddressForPlatform = extension};
    const cl_uint ours = sizeof table / sizeof(void *);
    below = target;
    *entries_out = entries < ours ? entries : ours;
    *table_out = &table;
    return CL_SUCCESS;
}
