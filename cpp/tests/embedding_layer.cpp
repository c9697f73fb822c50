// Makes any OpenCL runtime look like one that embeds the engine: as a layer, it reports launches,
// exports the tracer entry point and serves a counter function of its own.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <wavemeter/activity.hpp>

#include <algorithm>
#include <cstring>

namespace {

using namespace wavemeter;

constexpr cl_uint kEntries = sizeof(cl_icd_dispatch) / sizeof(void *);
cl_icd_dispatch below, layer;

template <typename... Arguments>
cl_int Launch(Arguments... arguments) {
    activity::Command command;
    command.kind = CL_COMMAND_NDRANGE_KERNEL;
    activity::ReportActivity(command);
    return below.clEnqueueNDRangeKernel(arguments...);
}

// Never called: the test asks which library its address is in.
void CreateCounter() {}

void *LookUp(cl_platform_id platform, const char *name) {
    if (std::strcmp(name, "clCreatePerfCounterAMD") == 0) {
        return reinterpret_cast<void *>(CreateCounter);
    }
    return below.clGetExtensionFunctionAddressForPlatform(platform, name);
}

}  // namespace

extern "C" void hipRegisterTracerCallback(activity::Callback callback) {
    (void)activity::SetTracerCallback(callback);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_ret) {
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (name != CL_LAYER_API_VERSION || (value && size < sizeof version)) return CL_INVALID_VALUE;
    if (value) std::memcpy(value, &version, sizeof version);
    if (size_ret) *size_ret = sizeof version;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *target, cl_uint *entries_ret,
                   const cl_icd_dispatch **dispatch) {
    *entries_ret = std::min(entries, kEntries);
    std::memcpy(&below, target, *entries_ret * sizeof(void *));
    layer = below;
    layer.clEnqueueNDRangeKernel = Launch;
    layer.clGetExtensionFunctionAddressForPlatform = LookUp;
    *dispatch = &layer;
    return CL_SUCCESS;
}
