/* Makes PoCL's device pass for an NVIDIA GH100, so that turns and messages can be tested without one.
 * This one library is the OpenCL driver, libcuda.so.1 and CUPTI. Names and passes still come from the
 * real CUPTI in the folder STAND_IN_CUPTI.
 *
 * Its sampler sees the whole device, as the real one does. It counts dispatches, busy time, warps,
 * and the bytes of buffer reads; all else is 0. STAND_IN_FAULT is `privilege`, `in-use`, `old`,
 * `old-cupti`, `display` for a steady 20 GB/s of reads, `slow` if each reading of samples
 * takes 50 ms, or `neighbour` for another process that never stops computing. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_ext.h>
#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { MOST_COMMANDS = 4096 };
static const char UUID[16] = "a stand-in GPU.";

static int has_fault(const char *name) {
    const char *fault = getenv("STAND_IN_FAULT");
    return fault && strcmp(fault, name) == 0;
}

static uint64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000u + (uint64_t)time.tv_nsec;
}

/* OpenCL */

static cl_icd_dispatch pocl;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct command {
    cl_event event;
    size_t warps, bytes;
} commands[MOST_COMMANDS];
static size_t command_count;

/* The caller locks before it enqueues, so that no sample is made of a command that is not logged. */
static cl_int log_and_unlock(cl_int status, struct command command, cl_event *event) {
    if (command_count == MOST_COMMANDS) abort();
    if (status == CL_SUCCESS) commands[command_count++] = command;
    if (status == CL_SUCCESS && event) pocl.clRetainEvent(*event = command.event);
    pthread_mutex_unlock(&lock);
    return status;
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *grid, const size_t *group, cl_uint count, const cl_event *waits,
                     cl_event *event) {
    struct command command = {.warps = (grid[0] + 31) / 32};
    pthread_mutex_lock(&lock);
    cl_int status = pocl.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, grid, group, count,
                                                waits, &command.event);
    return log_and_unlock(status, command, event);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                          void *to, cl_uint count, const cl_event *waits, cl_event *event) {
    struct command command = {.bytes = size};
    pthread_mutex_lock(&lock);
    cl_int status = pocl.clEnqueueReadBuffer(queue, buffer, CL_FALSE, offset, size, to, count, waits, &command.event);
    if (log_and_unlock(status, command, event) != CL_SUCCESS || !blocking) return status;
    return pocl.clWaitForEvents(1, &command.event);
}

static cl_command_queue create_queue(cl_context context, cl_device_id device, cl_command_queue_properties flags,
                                     cl_int *status) {
    return pocl.clCreateCommandQueue(context, device, flags | CL_QUEUE_PROFILING_ENABLE, status);
}

static cl_int devices(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *list, cl_uint *count) {
    return pocl.clGetDeviceIDs(platform, type == CL_DEVICE_TYPE_GPU ? CL_DEVICE_TYPE_CPU : type, room, list, count);
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t room, void *value, size_t *size) {
    if (name == CL_DEVICE_UUID_KHR && room == sizeof UUID) return memcpy(value, UUID, room), CL_SUCCESS;
    cl_int status = pocl.clGetDeviceInfo(device, name, room, value, size);
    if (status == CL_SUCCESS && value && name == CL_DEVICE_TYPE) *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    if (status == CL_SUCCESS && value && name == CL_DEVICE_VENDOR_ID) *(cl_uint *)value = 0x10DE;
    return status;
}

static void *of_pocl(const char *name) {
    void *(*look_up)(const char *) = dlsym(dlopen("libpocl.so.2", RTLD_NOW), "clGetExtensionFunctionAddress");
    return look_up(name);
}

/* The loader starts here, so this is where PoCL's table gets our functions. */
void *clGetExtensionFunctionAddress(const char *name) {
    if (!pocl.clGetDeviceInfo) {
        cl_platform_id platform;
        ((clIcdGetPlatformIDsKHR_fn)of_pocl("clIcdGetPlatformIDsKHR"))(1, &platform, NULL);
        cl_icd_dispatch *table = *(cl_icd_dispatch **)platform;
        const size_t into_page = (uintptr_t)table % 4096;
        mprotect((char *)table - into_page, into_page + sizeof *table, PROT_READ | PROT_WRITE);
        pocl = *table;
        table->clEnqueueNDRangeKernel = launch;
        table->clEnqueueReadBuffer = read_buffer;
        table->clCreateCommandQueue = create_queue;
        table->clGetDeviceIDs = devices;
        table->clGetDeviceInfo = device_info;
    }
    return of_pocl(name);
}

/* The CUDA driver */

int cuInit(void) { return 0; }
int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int index) { return *device = index, 0; }
int cuDeviceGetName(char *name) { return strcpy(name, "Stand-in"), 0; }
int cuDeviceGetUuid(char *uuid) { return memcpy(uuid, UUID, sizeof UUID), 0; }
int cuDeviceGetAttribute(int *value, int key) { return *value = key != 75 ? 0 : has_fault("old") ? 7 : 9, 0; }

/* CUPTI. A call's struct is read as words, of which the first two are its header. */

typedef uint64_t *Call;

static int real(const char *function, Call call) {
    static const char *const names[] = {"libnvperf_host.so", "libnvperf_target.so", "libcupti.so.13"};
    static void *library;
    for (int i = library ? 3 : 0; i < 3; i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%s", getenv("STAND_IN_CUPTI"), names[i]);
        library = dlopen(path, RTLD_NOW);
    }
    return ((int (*)(Call))dlsym(library, function))(call);
}

#define REAL(name) int cuptiProfilerHost##name(Call call) { return real(__func__, call); }
REAL(Deinitialize) REAL(GetSupportedChips) REAL(GetBaseMetrics) REAL(GetMetricProperties)
REAL(ConfigAddMetrics) REAL(GetConfigImageSize) REAL(GetConfigImage) REAL(GetNumOfPasses)

struct sample {
    uint64_t start, end, dispatches, busy, warps, bytes;
};
struct image {
    uint64_t count;
    struct sample samples[];
};

/* On PoCL's clock. As on the hardware, the first sample after a start reaches back to the last stop. */
static uint64_t interval, room, sampled_until, started, stopped;
static int enabled;

int cuptiProfilerHostInitialize(Call call) { return call[4] = 0, real(__func__, call); }
int cuptiGetVersion(uint32_t *version) { return *version = has_fault("old-cupti") ? 26 : 130001, 0; }
int cuptiProfilerInitialize(void) { return 0; }
int cuptiDeviceGetChipName(Call call) { return call[3] = (uintptr_t) "GH100", 0; }
int cuptiPmSamplingGetCounterAvailability(Call call) {
    return call[3] = 8, has_fault("privilege") ? 35 : has_fault("in-use") || enabled ? 26 : 0;
}
int cuptiPmSamplingEnable(Call call) { return call[3] = 1, enabled++ ? 7 : 0; }
int cuptiPmSamplingDisable(void) { return enabled = 0; }
int cuptiPmSamplingSetConfig(Call call) { return interval = call[6], 0; }
int cuptiPmSamplingGetCounterDataSize(Call call) {
    room = (uint32_t)call[5];
    return call[6] = sizeof(struct image) + room * sizeof(struct sample), 0;
}
int cuptiPmSamplingCounterDataImageInitialize(Call call) { return ((struct image *)call[4])->count = 0; }
int cuptiPmSamplingStart(void) { return started = now(CLOCK_MONOTONIC_RAW) + interval, stopped = UINT64_MAX, 0; }
int cuptiPmSamplingStop(void) { return stopped = now(CLOCK_MONOTONIC_RAW), 0; }
int cuptiPmSamplingGetCounterDataInfo(Call call) {
    if (has_fault("slow")) nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    return call[5] = call[6] = ((struct image *)call[2])->count, 0;
}

static uint64_t time_of(cl_event event, cl_profiling_info name) {
    cl_ulong time = 0;
    pocl.clGetEventProfilingInfo(event, name, sizeof time, &time, NULL);
    return time;
}

int cuptiPmSamplingDecodeData(Call call) {
    static uint64_t starts[MOST_COMMANDS], ends[MOST_COMMANDS];
    struct image *image = (struct image *)call[3];
    uint64_t until = now(CLOCK_MONOTONIC_RAW);
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < command_count; i++) {
        cl_int status = CL_COMPLETE;
        cl_event event = commands[i].event;
        if (!ends[i]) pocl.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
        /* PoCL tells when a command began only once it has ended. */
        if (status == CL_SUBMITTED || status == CL_RUNNING) until = 0;
        if (status != CL_COMPLETE || ends[i]) continue;
        starts[i] = time_of(event, CL_PROFILING_COMMAND_START);
        ends[i] = time_of(event, CL_PROFILING_COMMAND_END) + 1;
    }
    /* As in CUPTI 13.0, what does not fit is lost. */
    for (;;) {
        struct sample sample = {.start = sampled_until, .end = sampled_until < started ? started : sampled_until + interval};
        if (sample.end > until || sample.end > stopped) break;
        for (size_t i = 0; i < command_count; i++) {
            if (starts[i] >= sample.end || ends[i] <= sample.start) continue;
            const int begins = starts[i] >= sample.start, is_kernel = commands[i].warps != 0;
            sample.busy += is_kernel * ((ends[i] < sample.end ? ends[i] : sample.end) - (begins ? starts[i] : sample.start));
            sample.dispatches += begins * is_kernel;
            sample.warps += begins * commands[i].warps;
            sample.bytes += begins * commands[i].bytes;
        }
        if (image->count < room) image->samples[image->count++] = sample;
        sampled_until = sample.end;
    }
    pthread_mutex_unlock(&lock);
    *(uint32_t *)&call[5] = image->count == room;
    return 0;
}

int cuptiPmSamplingCounterDataGetSampleInfo(Call call) {
    static uint64_t offset;
    if (!offset) offset = now(CLOCK_REALTIME) - now(CLOCK_MONOTONIC_RAW);
    const struct sample *sample = &((struct image *)call[3])->samples[call[5]];
    return call[6] = sample->start + offset, call[7] = sample->end + offset, 0;
}

int cuptiProfilerHostEvaluateToGpuValues(Call call) {
    const struct sample *sample = &((struct image *)call[3])->samples[call[5]];
    const double busy = has_fault("neighbour") ? 100 : 100.0 * sample->busy / (sample->end - sample->start);
    const double display = has_fault("display") ? 20.0 * (sample->end - sample->start) : 0;
    for (uint64_t i = 0; i < call[7]; i++) {
        const char *name = ((const char **)call[6])[i];
        ((double *)call[8])[i] = strstr(name, "dispatch_count")          ? sample->dispatches
                                 : strstr(name, "compute_cycles_active") ? busy
                                 : strstr(name, "warps_launched")        ? sample->warps
                                 : strstr(name, "dram__bytes")           ? sample->bytes + display
                                                                         : 0;
    }
    return 0;
}
