/* The cl_amd performance counter functions, as wavemeter serves them.
 *
 * Names, numbers and signatures are those of AMD's OpenCL runtime, so programs written for it need
 * no change. Fetch each function by name with clGetExtensionFunctionAddressForPlatform.
 * docs/counter-extension.md has the rules; `wavemeter list` has the block and event numbers. */
#ifndef WAVEMETER_CL_AMD_H
#define WAVEMETER_CL_AMD_H

#include <CL/cl.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct _cl_perfcounter_amd *cl_perfcounter_amd;
typedef cl_ulong cl_perfcounter_property;
typedef cl_uint cl_perfcounter_info;

/* Property keys (the three indices) and info names. Every value is a cl_ulong, except that the
 * reference count is a cl_uint. */
enum {
    CL_PERFCOUNTER_NONE = 0,
    CL_PERFCOUNTER_REFERENCE_COUNT = 1,
    CL_PERFCOUNTER_DATA = 2,
    CL_PERFCOUNTER_GPU_BLOCK_INDEX = 3,
    CL_PERFCOUNTER_GPU_COUNTER_INDEX = 4,
    CL_PERFCOUNTER_GPU_EVENT_INDEX = 5,
    CL_PERFCOUNTER_LAST = 6
};

/* A block index that means the same on every GPU, and reaches what AMD never numbered. `block` is
 * aqlprofile's hsa_ven_amd_aqlprofile_block_name_t. */
#define CL_PERFCOUNTER_BLOCK_WAVEMETER(block, instance) (0x10000u + 0x100u * (block) + (instance))

/* On a CPU device: the block of perf_event's type `type`, whose event index is the config. */
#define CL_PERFCOUNTER_PERF_BLOCK_WAVEMETER(type) (0x20000u + (type))

/* On an NVIDIA GPU: the one block, and the event index of a counter such as "dram__bytes_read.sum",
 * which is the 32-bit FNV-1a hash of that name. */
#define CL_PERFCOUNTER_NVIDIA_BLOCK_WAVEMETER 0x30000u

static inline cl_uint wavemeter_nvidia_event(const char *name) {
    cl_uint hash = 0x811c9dc5u;
    while (*name) hash = (hash ^ (unsigned char)*name++) * 0x01000193u;
    return hash;
}

typedef enum {
    CL_DEVICE_CLOCK_MODE_DEFAULT_AMD = 0,
    CL_DEVICE_CLOCK_MODE_QUERY_AMD = 1,
    CL_DEVICE_CLOCK_MODE_PROFILING_AMD = 2,
    CL_DEVICE_CLOCK_MODE_MINIMUMMEMORY_AMD = 3,
    CL_DEVICE_CLOCK_MODE_MINIMUMENGINE_AMD = 4,
    CL_DEVICE_CLOCK_MODE_PEAK_AMD = 5,
    CL_DEVICE_CLOCK_MODE_QUERYPROFILING_AMD = 6,
    CL_DEVICE_CLOCK_MODE_QUERYPEAK_AMD = 7,
    CL_DEVICE_CLOCK_MODE_COUNT_AMD = 8
} cl_DeviceClockMode_AMD;

typedef struct {
    cl_DeviceClockMode_AMD clock_mode;
} cl_set_device_clock_mode_input_amd;

typedef struct {
    cl_float memory_clock_ratio_to_peak;
    cl_float engine_clock_ratio_to_peak;
} cl_set_device_clock_mode_output_amd;

/* `properties` holds key and value pairs, ended by CL_PERFCOUNTER_NONE. */
typedef cl_perfcounter_amd(CL_API_CALL *clCreatePerfCounterAMD_fn)(
    cl_device_id device, cl_perfcounter_property *properties, cl_int *errcode_ret);

typedef cl_int(CL_API_CALL *clRetainPerfCounterAMD_fn)(cl_perfcounter_amd counter);

typedef cl_int(CL_API_CALL *clReleasePerfCounterAMD_fn)(cl_perfcounter_amd counter);

typedef cl_int(CL_API_CALL *clEnqueueBeginPerfCounterAMD_fn)(
    cl_command_queue queue, cl_uint num_counters, cl_perfcounter_amd *counters,
    cl_uint num_events_in_wait_list, const cl_event *event_wait_list, cl_event *event);

typedef clEnqueueBeginPerfCounterAMD_fn clEnqueueEndPerfCounterAMD_fn;

typedef cl_int(CL_API_CALL *clGetPerfCounterInfoAMD_fn)(
    cl_perfcounter_amd counter, cl_perfcounter_info name, size_t value_size, void *value,
    size_t *value_size_ret);

typedef cl_int(CL_API_CALL *clSetDeviceClockModeAMD_fn)(
    cl_device_id device, cl_set_device_clock_mode_input_amd input,
    cl_set_device_clock_mode_output_amd *output);

#ifdef __cplusplus
}
#endif

#endif
