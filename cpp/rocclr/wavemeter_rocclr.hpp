// The counter engine inside ROCclr: what the adapter's files, and the edit to ROCclr, share.
#pragma once

#include <wavemeter/perfcounter.hpp>

#include <mutex>

#include "platform/command.hpp"

namespace amd::roc {
class VirtualGPU;
}

namespace wavemeter::rocclr {

enum class Edge { Begin, End };

// Writes one line to stderr, unless `text` is empty.
void Warn(std::string_view text);

uint64_t AgentOf(const amd::Device &device);

Result CreateCounter(amd::Device &device, const uint64_t *properties, PerfCounter &counter);
Result ReleaseCounter(PerfCounter::Handle handle);

// On success the command is enqueued, and the caller has a reference to it.
Result Enqueue(Edge edge, amd::HostQueue &queue, const cl_perfcounter_amd *counters, size_t count,
               const amd::Command::EventWaitList &waits, amd::Command *&command);

// Keeps other queues' kernels out of a counter window. It must live while a kernel's packet is
// written. Until a program creates a counter it costs one load.
class DispatchScope {
public:
    explicit DispatchScope(amd::roc::VirtualGPU &gpu);

private:
    std::unique_lock<std::mutex> ring_;
};

}  // namespace wavemeter::rocclr
