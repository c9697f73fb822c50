// Owning handles for the OpenCL objects that the tests use.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#include <wavemeter/cl_amd.h>

#include <memory>
#include <type_traits>

#include "check.hpp"
#include "registry.hpp"

namespace ocltst {

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int(CL_API_CALL *)(Handle)>;

using Queue = Owned<cl_command_queue>;
using Event = Owned<cl_event>;
using Counter = Owned<cl_perfcounter_amd>;
using Counters = std::vector<cl_perfcounter_amd>;
using WaitList = std::vector<cl_event>;

// The seven extension functions.
struct Extension {
    explicit Extension(const std::function<void *(const char *)> &look_up);

    clCreatePerfCounterAMD_fn create;
    clRetainPerfCounterAMD_fn retain;
    clReleasePerfCounterAMD_fn release;
    clEnqueueBeginPerfCounterAMD_fn begin;
    clEnqueueEndPerfCounterAMD_fn end;
    clGetPerfCounterInfoAMD_fn info;
    clSetDeviceClockModeAMD_fn set_clock_mode;
};

// A user event that holds commands back. It opens at the latest when a failed test unwinds.
class Gate {
public:
    explicit Gate(cl_context context);
    ~Gate();
    void open(cl_int status = CL_COMPLETE);
    cl_event get() const { return event_.get(); }

private:
    Event event_;
    bool closed_ = true;
};

// What a counter counts, in AMD's numbering.
struct Selector {
    cl_ulong block;
    cl_ulong event;
};

inline Selector nvidia(const char *counter) {
    return {CL_PERFCOUNTER_NVIDIA_BLOCK_WAVEMETER, wavemeter_nvidia_event(counter)};
}

// One device, with a context and a kernel that does nothing.
class Gpu {
public:
    static constexpr size_t kGroupSize = 64;

    explicit Gpu(cl_device_id device);

    cl_device_id id() const { return device_; }
    cl_context context() const { return context_.get(); }
    // Such as "gfx90a", without target features.
    const std::string &arch() const { return arch_; }
    bool is_nvidia() const;

    Queue queue(cl_command_queue_properties properties = 0) const;
    Counter counter(Selector selector, Where where = Where::here()) const;
    void launch(const Queue &queue, size_t groups, const WaitList &waits = {}) const;

    // These return the call's status.
    cl_int begin(const Queue &queue, Counters counters, const WaitList &waits = {},
                 Event *event = nullptr) const;
    cl_int end(const Queue &queue, Counters counters, const WaitList &waits = {},
               Event *event = nullptr) const;
    cl_int data_status(const Counter &counter) const;

    // Begin, one launch, End and clFinish.
    void measure(const Queue &queue, const Counters &counters, size_t groups,
                 Where where = Where::here()) const;
    cl_ulong info(const Counter &counter, cl_perfcounter_info name,
                  Where where = Where::here()) const;
    cl_ulong data(const Counter &counter, Where where = Where::here()) const {
        return info(counter, CL_PERFCOUNTER_DATA, where);
    }

    Extension amd;

private:
    cl_device_id device_;
    std::string arch_;
    Owned<cl_context> context_{nullptr, clReleaseContext};
    Owned<cl_kernel> kernel_{nullptr, clReleaseKernel};
};

// The GPUs of every platform.
std::vector<cl_device_id> gpu_devices();

Counters handles(const std::vector<Counter> &counters);
inline Event no_event() { return {nullptr, clReleaseEvent}; }
cl_int status_of(const Event &event);
// Returns the event's final status.
cl_int wait_for(const Event &event);

}  // namespace ocltst
