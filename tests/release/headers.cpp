// Compiles only while the headers keep what version 0.1.0 declared.
#define CL_TARGET_OPENCL_VERSION 120
#include <wavemeter/cl_amd.h>
#include <wavemeter/plugin.h>

#include <type_traits>
#include <wavemeter/activity.hpp>
#include <wavemeter/hsa_queue.hpp>

#define SAME(...) static_assert(std::is_same_v<__VA_ARGS__>)
#define FIELD(owner, name, offset, ...)       \
    SAME(decltype(owner::name), __VA_ARGS__); \
    static_assert(offsetof(owner, name) == offset)
// The cast picks this overload, and fails if there is none.
#define FUNCTION(name, ...) static_assert(sizeof(static_cast<__VA_ARGS__>(&name)) > 0)

// cl_amd.h
SAME(cl_perfcounter_amd, _cl_perfcounter_amd *);
SAME(cl_perfcounter_property, cl_ulong);
SAME(cl_perfcounter_info, cl_uint);
static_assert(CL_PERFCOUNTER_NONE == 0 && CL_PERFCOUNTER_REFERENCE_COUNT == 1);
static_assert(CL_PERFCOUNTER_DATA == 2 && CL_PERFCOUNTER_GPU_BLOCK_INDEX == 3);
static_assert(CL_PERFCOUNTER_GPU_COUNTER_INDEX == 4 && CL_PERFCOUNTER_GPU_EVENT_INDEX == 5);
static_assert(CL_PERFCOUNTER_LAST == 6 && CL_PERFCOUNTER_BLOCK_WAVEMETER(2, 3) == 0x10203);
static_assert(CL_PERFCOUNTER_PERF_BLOCK_WAVEMETER(1) == 0x20001);
static_assert(CL_DEVICE_CLOCK_MODE_DEFAULT_AMD == 0 && CL_DEVICE_CLOCK_MODE_QUERY_AMD == 1);
static_assert(CL_DEVICE_CLOCK_MODE_PROFILING_AMD == 2 && CL_DEVICE_CLOCK_MODE_PEAK_AMD == 5);
static_assert(CL_DEVICE_CLOCK_MODE_MINIMUMMEMORY_AMD == 3);
static_assert(CL_DEVICE_CLOCK_MODE_MINIMUMENGINE_AMD == 4);
static_assert(CL_DEVICE_CLOCK_MODE_QUERYPROFILING_AMD == 6);
static_assert(CL_DEVICE_CLOCK_MODE_QUERYPEAK_AMD == 7 && CL_DEVICE_CLOCK_MODE_COUNT_AMD == 8);
FIELD(cl_set_device_clock_mode_input_amd, clock_mode, 0, cl_DeviceClockMode_AMD);
FIELD(cl_set_device_clock_mode_output_amd, memory_clock_ratio_to_peak, 0, cl_float);
FIELD(cl_set_device_clock_mode_output_amd, engine_clock_ratio_to_peak, 4, cl_float);
SAME(clCreatePerfCounterAMD_fn, cl_perfcounter_amd (*)(cl_device_id, cl_ulong *, cl_int *));
SAME(clRetainPerfCounterAMD_fn, cl_int (*)(cl_perfcounter_amd));
SAME(clReleasePerfCounterAMD_fn, clRetainPerfCounterAMD_fn);
SAME(clEnqueueBeginPerfCounterAMD_fn, cl_int (*)(cl_command_queue, cl_uint, cl_perfcounter_amd *,
                                                 cl_uint, const cl_event *, cl_event *));
SAME(clEnqueueEndPerfCounterAMD_fn, clEnqueueBeginPerfCounterAMD_fn);
SAME(clGetPerfCounterInfoAMD_fn, cl_int (*)(cl_perfcounter_amd, cl_uint, size_t, void *, size_t *));
SAME(clSetDeviceClockModeAMD_fn, cl_int (*)(cl_device_id, cl_set_device_clock_mode_input_amd,
                                            cl_set_device_clock_mode_output_amd *));

// plugin.h
static_assert(WAVEMETER_PLUGIN_ABI == 1 && WAVEMETER_DOMAIN_HIP_OPS == 2);
static_assert(WAVEMETER_OP_DISPATCH == 0 && WAVEMETER_OP_COPY == 1 && WAVEMETER_OP_BARRIER == 2);
static_assert(WAVEMETER_OP_BIT(2) == 4 && WAVEMETER_ALL_OPS == 7 && WAVEMETER_BYTES_UNKNOWN == 1);
static_assert(WAVEMETER_UNSUBSCRIBED == 0 && WAVEMETER_UNSUBSCRIBE_DEFERRED == 1);
static_assert(WAVEMETER_UNKNOWN_SUBSCRIPTION == -1);
static_assert(sizeof(wavemeter_record) == 64 && sizeof(wavemeter_counter) == 32);
SAME(wavemeter_subscription, uint64_t);
FIELD(wavemeter_record, domain, 0, uint32_t);
FIELD(wavemeter_record, kind, 4, uint32_t);
FIELD(wavemeter_record, op, 8, uint32_t);
FIELD(wavemeter_record, flags, 12, uint32_t);
FIELD(wavemeter_record, correlation_id, 16, uint64_t);
FIELD(wavemeter_record, begin_ns, 24, uint64_t);
FIELD(wavemeter_record, end_ns, 32, uint64_t);
FIELD(wavemeter_record, device_id, 40, int32_t);
FIELD(wavemeter_record, queue_id, 48, uint64_t);
FIELD(wavemeter_record, bytes, 56, uint64_t);
FIELD(wavemeter_record, kernel_name, 56, const char *);
FIELD(wavemeter_counter, name, 0, const char *);
FIELD(wavemeter_counter, value, 8, uint64_t);
FIELD(wavemeter_counter, samples, 16, const uint64_t *);
FIELD(wavemeter_counter, sample_count, 24, uint64_t);
FIELD(wavemeter_dispatch, size, 0, uint32_t);
FIELD(wavemeter_dispatch, device_id, 4, int32_t);
FIELD(wavemeter_dispatch, kernel_name, 8, const char *);
FIELD(wavemeter_dispatch, correlation_id, 16, uint64_t);
FIELD(wavemeter_dispatch, dispatch_index, 24, uint64_t);
FIELD(wavemeter_dispatch, queue_id, 32, uint64_t);
FIELD(wavemeter_dispatch, begin_ns, 40, uint64_t);
FIELD(wavemeter_dispatch, end_ns, 48, uint64_t);
FIELD(wavemeter_dispatch, grid, 56, uint32_t[3]);
FIELD(wavemeter_dispatch, workgroup, 68, uint32_t[3]);
FIELD(wavemeter_dispatch, counters, 80, const wavemeter_counter *);
FIELD(wavemeter_dispatch, counter_count, 88, uint64_t);
FIELD(wavemeter_host, size, 0, uint32_t);
FIELD(wavemeter_host, abi_version, 4, uint32_t);
FIELD(wavemeter_host, subscribe_activity, 8,
      uint64_t (*)(uint32_t, void (*)(void *, const wavemeter_record *), void *));
FIELD(wavemeter_host, subscribe_tracer, 16, uint64_t (*)(int (*)(uint32_t, uint32_t, void *)));
FIELD(wavemeter_host, subscribe_counters, 24,
      uint64_t (*)(void (*)(void *, const wavemeter_dispatch *), void *));
FIELD(wavemeter_host, unsubscribe, 32, int (*)(uint64_t));
FIELD(wavemeter_host, kind_name, 40, const char *(*)(uint32_t));
FIELD(wavemeter_host, warn, 48, void (*)(const char *));
FIELD(wavemeter_plugin, size, 0, uint32_t);
FIELD(wavemeter_plugin, abi_version, 4, uint32_t);
FIELD(wavemeter_plugin, start, 8, const char *(*)(const wavemeter_host *));
FIELD(wavemeter_plugin, finish, 16, void (*)());
FUNCTION(wavemeter_plugin_entry, const wavemeter_plugin *(*)());
FUNCTION(wavemeter_attach, void (*)());

namespace wavemeter {

// result.hpp
static_assert(std::is_constructible_v<Result> && std::is_constructible_v<Result, int, std::string>);
FUNCTION(Result::ok, bool (Result::*)() const noexcept);
FUNCTION(Result::code, int32_t (Result::*)() const noexcept);
FUNCTION(Result::message, const std::string &(Result::*)() const noexcept);

// perfcounter.hpp and hsa_queue.hpp
struct ReleasedMemory : Memory {
    void *Allocate(size_t, bool) noexcept override;
    void Free(void *, size_t) noexcept override;
};
static_assert(!std::is_abstract_v<ReleasedMemory>);
template <typename... T>
constexpr bool kValues = ((std::is_constructible_v<T> && std::is_move_assignable_v<T>) && ...);
static_assert(kValues<Step, Device, PerfCounter, PerfCounterProfile, activity::Subscription>);
static_assert(std::is_copy_constructible_v<PerfCounter> && std::is_constructible_v<bool, Step>);
SAME(PerfCounter::Handle, size_t);
FUNCTION(Step::WaitTurn, void (Step::*)() const noexcept);
FUNCTION(Step::Submit, Result (Step::*)(Place, Packets &) noexcept);
FUNCTION(Device::Open, Result (*)(uint64_t, std::unique_ptr<Memory>, Device &) noexcept);
FUNCTION(Device::BeforeDispatch, std::string_view (Device::*)(Place, Packets &) const noexcept);
FUNCTION(Device::EndAbandoned, Step (Device::*)() const noexcept);
FUNCTION(Device::EndOnQueue, Step (Device::*)(size_t) const noexcept);
FUNCTION(PerfCounter::Create, Result (*)(const Device &, uint64_t, uint64_t, PerfCounter &) noexcept);
FUNCTION(PerfCounter::Create, Result (*)(const Device &, const uint64_t *, PerfCounter &) noexcept);
FUNCTION(PerfCounter::Value, Result (PerfCounter::*)(uint64_t &) const noexcept);
FUNCTION(PerfCounter::handle, size_t (PerfCounter::*)() const noexcept);
FUNCTION(PerfCounter::Release, Result (*)(size_t) noexcept);
using Profile = PerfCounterProfile;
FUNCTION(Profile::Add, Result (Profile::*)(const PerfCounter &) noexcept);
FUNCTION(Profile::Add, Result (Profile::*)(size_t) noexcept);
FUNCTION(Profile::Begin, Result (Profile::*)(const Device &, size_t, Step &) noexcept);
FUNCTION(Profile::End, Result (Profile::*)(const Device &, size_t, Step &) noexcept);
FUNCTION(WritePackets, void (*)(hsa_queue_t *, const Packets &) noexcept);

// activity.hpp
namespace activity {
static_assert(int(Op::Dispatch) == 0 && int(Op::Copy) == 1 && int(Op::Barrier) == 2);
static_assert(int(Op::Other) == 3 && Record::kBytesUnknown == 1);
static_assert(std::is_constructible_v<CorrelationScope, uint64_t>);
SAME(Callback, int (*)(uint32_t, uint32_t, void *));
SAME(decltype(correlation_id), uint64_t);
FIELD(Record, domain, 0, uint32_t);
FIELD(Record, kind, 4, uint32_t);
FIELD(Record, op, 8, Op);
FIELD(Record, flags, 12, uint32_t);
FIELD(Record, correlation_id, 16, uint64_t);
FIELD(Record, begin_ns, 24, uint64_t);
FIELD(Record, end_ns, 32, uint64_t);
FIELD(Record, device_id, 40, int32_t);
FIELD(Record, queue_id, 48, uint64_t);
FIELD(Record, bytes, 56, uint64_t);
FIELD(Record, kernel_name, 56, const char *);
FUNCTION(Subscription::Create, Result (*)(Callback, Subscription &) noexcept);
FUNCTION(Subscription::Reset, void (Subscription::*)() noexcept);
FUNCTION(SetTracerCallback, Result (*)(Callback) noexcept);
FUNCTION(IsEnabled, bool (*)(Op) noexcept);
FUNCTION(ReportActivity, void (*)(const Command &) noexcept);
FUNCTION(ReportActivity, void (*)(const Command &, const TaskKernel *, size_t) noexcept);
FUNCTION(OperationOf, Op (*)(uint32_t) noexcept);
FUNCTION(KindName, const char *(*)(uint32_t) noexcept);
}  // namespace activity

}  // namespace wavemeter
