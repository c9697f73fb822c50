// Stands in for the OpenCL runtime's amdocl/cl_profile_amd.cpp: the cl_amd counter functions, and
// the tracer entry point. Only ROCclr's own objects are checked here; the rules are the engine's.
#include "CL/opencl.h"
// These three are kept apart, since each needs the one above it.
#include "cl_profile_amd.h"

#include "cl_common.hpp"

#include <wavemeter/activity.hpp>

#include <atomic>

#include "device/rocm/wavemeter_rocclr.hpp"
#include "wavemeter_revision.hpp"

namespace {

using wavemeter::PerfCounter;
using wavemeter::Result;
namespace rocclr = wavemeter::rocclr;

// The shell of every function: ROCclr must know the calling thread, and a failure is explained.
template <typename Body>
cl_int Entry(const char *function, Body body) {
    if (!rocclr::revision::EnterOpenCl()) return CL_OUT_OF_HOST_MEMORY;
    const Result result = body();
    // Programs poll for a value, so that one answer is explained only once.
    static std::atomic<bool> polled{false};
    const bool repeat = result.code() == CL_PROFILING_INFO_NOT_AVAILABLE && polled.exchange(true);
    if (!result.ok() && !repeat) rocclr::Warn(function + (": " + result.message()));
    return result.code();
}

Result NoDevice() { return {CL_INVALID_DEVICE, "the device is not valid"}; }

PerfCounter::Handle HandleOf(cl_perfcounter_amd counter) {
    return reinterpret_cast<PerfCounter::Handle>(counter);
}

Result Enqueue(rocclr::Edge edge, cl_command_queue command_queue, cl_uint count,
               const cl_perfcounter_amd *counters, cl_uint wait_count, const cl_event *wait_list,
               cl_event *event) {
    amd::HostQueue *queue = is_valid(command_queue) ? as_amd(command_queue)->asHostQueue() : nullptr;
    if (!queue) return {CL_INVALID_COMMAND_QUEUE, "the queue is not a valid host queue"};
    amd::Command::EventWaitList waits;
    if (const cl_int code = amd::clSetEventWaitList(waits, *queue, wait_count, wait_list)) {
        return {code, "the wait list is not valid for this queue"};
    }

    amd::Command *command = nullptr;
    Result result = rocclr::Enqueue(edge, *queue, counters, count, waits, command);
    if (command && event) {
        *event = as_cl(&command->event());
    } else if (command) {
        command->release();
    }
    return result;
}

}  // namespace

cl_perfcounter_amd CL_API_CALL clCreatePerfCounterAMD(cl_device_id device,
                                                      cl_perfcounter_property *properties,
                                                      cl_int *error) {
    PerfCounter counter;
    const cl_int code = Entry(__func__, [&] {
        if (!is_valid(device)) return NoDevice();
        return rocclr::CreateCounter(*as_amd(device), properties, counter);
    });
    if (error) *error = code;
    return reinterpret_cast<cl_perfcounter_amd>(counter.Detach());
}

cl_int CL_API_CALL clRetainPerfCounterAMD(cl_perfcounter_amd counter) {
    return Entry(__func__, [&] { return PerfCounter::Retain(HandleOf(counter)); });
}

cl_int CL_API_CALL clReleasePerfCounterAMD(cl_perfcounter_amd counter) {
    return Entry(__func__, [&] { return rocclr::ReleaseCounter(HandleOf(counter)); });
}

cl_int CL_API_CALL clEnqueueBeginPerfCounterAMD(cl_command_queue queue, cl_uint count,
                                                cl_perfcounter_amd *counters, cl_uint wait_count,
                                                const cl_event *wait_list, cl_event *event) {
    return Entry(__func__, [&] {
        return Enqueue(rocclr::Edge::Begin, queue, count, counters, wait_count, wait_list, event);
    });
}

cl_int CL_API_CALL clEnqueueEndPerfCounterAMD(cl_command_queue queue, cl_uint count,
                                              cl_perfcounter_amd *counters, cl_uint wait_count,
                                              const cl_event *wait_list, cl_event *event) {
    return Entry(__func__, [&] {
        return Enqueue(rocclr::Edge::End, queue, count, counters, wait_count, wait_list, event);
    });
}

cl_int CL_API_CALL clGetPerfCounterInfoAMD(cl_perfcounter_amd counter, cl_perfcounter_info name,
                                           size_t size, void *value, size_t *size_ret) {
    return Entry(__func__, [&] {
        return PerfCounter::GetInfo(HandleOf(counter), name, size, value, size_ret);
    });
}

cl_int CL_API_CALL clSetDeviceClockModeAMD(cl_device_id device,
                                           cl_set_device_clock_mode_input_amd input,
                                           cl_set_device_clock_mode_output_amd *output) {
    return Entry(__func__, [&] {
        if (!is_valid(device)) return NoDevice();
        wavemeter::ClockRatios ratios{};
        const uint64_t agent = rocclr::AgentOf(*as_amd(device));
        Result result = wavemeter::SetClockMode(agent, input.clock_mode, ratios);
        if (result.ok() && output) *output = {ratios.memory, ratios.engine};
        return result;
    });
}

// As in HIP, except that replacing or clearing the callback waits for its calls in flight.
extern "C" __attribute__((visibility("default"))) void hipRegisterTracerCallback(
    wavemeter::activity::Callback callback) {
    rocclr::Warn(wavemeter::activity::SetTracerCallback(callback).message());
}
