// All that differs between revisions of clr. They state no version, so each difference is detected.
//
// "Until 6.4" was built against clr. "2026" was written from reading it, and is compiled only
// against the declarations in wavemeter's cpp/tests/rocclr.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>

#include "device/rocm/rocdevice.hpp"
#include "device/rocm/rocvirtual.hpp"
#include "platform/command.hpp"

// ROCr's function PREFIX##NAME. In 2026, clr may load ROCr itself, and then links to none of them.
#if __has_include("device/rocm/rocrctx.hpp")
#include "device/rocm/rocrctx.hpp"
#define WAVEMETER_ROCR(PREFIX, NAME) amd::roc::Hsa::NAME
#else
#define WAVEMETER_ROCR(PREFIX, NAME) PREFIX##NAME
#endif

namespace wavemeter::rocclr::revision {

template <typename, template <typename> class Expression, typename T>
inline constexpr bool kCompiles = false;
template <template <typename> class Expression, typename T>
inline constexpr bool kCompiles<std::void_t<Expression<T>>, Expression, T> = true;

template <typename Gpu>
using EndsWithCommand = decltype(std::declval<Gpu &>().profilingEnd(std::declval<amd::Command &>()));
template <typename Gpu>
using ReleasesQueue = decltype(std::declval<Gpu &>().ReleaseHwQueue());

// Until 6.4 it takes the command; in 2026 only flags.
template <typename Gpu>
void EndProfiling(Gpu &gpu, amd::Command &command) {
    if constexpr (kCompiles<void, EndsWithCommand, Gpu>) {
        gpu.profilingEnd(command);
    } else {
        gpu.profilingEnd();
    }
}

// In 2026, a command queue that clr takes for idle gives its hardware queue back. gpu_queue() is
// then null until profilingBegin, which may take another one.
inline constexpr bool kGivesQueueBack = kCompiles<void, ReleasesQueue, amd::roc::VirtualGPU>;

template <typename Task>
using ListsKernels = decltype(std::declval<Task &>().getKernelNames(),
                              std::declval<Task &>().getTimestamps());
template <typename Info>
using HasMarkerTime = decltype(Info::marker_ts_);

// Until August 2026, a graph's command has a list of names and a list of times.
template <typename Task>
inline constexpr bool kListsKernels = kCompiles<void, ListsKernels, Task>;

// The name of a graph's packet. In 2026 it is a pointer, and null for a packet that has no times.
inline const char *NameOf(const std::string &name) { return name.c_str(); }
inline const char *NameOf(const std::string *name) { return name ? name->c_str() : nullptr; }
inline const char *NameOf(const char *name) { return name; }
// Any other type could reach an overload above through a temporary, whose text would dangle.
template <typename Other>
void NameOf(const Other &) = delete;

struct KernelRun {
    uint64_t begin_ns;
    uint64_t end_ns;
    uint64_t queue_id;
};

// A pair holds ticks until 6.4, and nanoseconds in 2026. No declaration shows which, so this takes
// the reading that lies nearer to the graph's own end.
inline KernelRun RunOf(const std::pair<uint64_t, uint64_t> &times, const KernelRun &graph) {
    const long double tick_ns = amd::roc::Timestamp::getGpuTicksToTime();
    const auto distance = [&](long double unit) { return std::abs(times.second * unit - graph.end_ns); };
    const long double unit = distance(tick_ns) < distance(1) ? tick_ns : 1;
    return {static_cast<uint64_t>(times.first * unit), static_cast<uint64_t>(times.second * unit),
            graph.queue_id};
}

// From July 2026, a kernel may name a queue of its own.
template <typename Times, typename Task = amd::AccumulateCommand>
KernelRun RunOf(const Times &times, const KernelRun &graph) {
    const bool has_queue = times.queue_index != Task::kInvalidQueueIndex;
    return {times.start, times.end, has_queue ? times.queue_index : graph.queue_id};
}

// In 2026, the marker of hipEventRecord is reported as a barrier although it has no type.
template <typename Info>
bool IsEventMarker(cl_command_type type, [[maybe_unused]] const Info &info) {
    if constexpr (kGivesQueueBack && kCompiles<void, HasMarkerTime, Info>) {
        return type == 0 && info.marker_ts_;
    }
    return false;
}

// The bytes of a batch of copies, which only 2026 has; 0 for any other command.
inline uint64_t BatchBytes([[maybe_unused]] const amd::Command &command) {
    uint64_t bytes = 0;
#ifdef ROCCLR_COMMAND_BATCH_COPY_BUFFER
    if (command.type() == ROCCLR_COMMAND_BATCH_COPY_BUFFER) {
        const auto &batch = static_cast<const amd::BatchCopyMemoryCommand &>(command);
        for (const auto &copy : batch.copyOps()) bytes += copy.size;
    }
#endif
    return bytes;
}

// What clr passes in place of a record to promise one, in 2026. roctracer waits for each.
inline void *Promise() { return reinterpret_cast<void *>(uintptr_t{1}); }

// Introduces the calling thread to an OpenCL runtime that wants it; include cl_common.hpp first.
[[maybe_unused]] static bool EnterOpenCl() {
#ifdef VDI_CHECK_THREAD
    amd::Thread *thread = amd::Thread::current();
    return VDI_CHECK_THREAD(thread);
#else
    return true;
#endif
}

}  // namespace wavemeter::rocclr::revision
