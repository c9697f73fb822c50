// A small runtime on ROCr, which drives the engine as ROCclr does.
#pragma once

#include <hsa/hsa_ext_amd.h>
#include <wavemeter/activity.hpp>
#include <wavemeter/hsa_queue.hpp>

#include <map>
#include <mutex>

#include "check.hpp"

namespace toy {

using namespace ocltst;
using namespace wavemeter;

// Block indices that mean the same on every GPU.
constexpr uint64_t kSq = 0x10600, kGrbm = 0x10300;
constexpr uint64_t kWavesEvent = 4;

constexpr int32_t kOutOfResources = -5, kNotAvailable = -7, kInvalidValue = -30,
                  kInvalidDevice = -33, kInvalidOperation = -59;
constexpr uint32_t kKernel = 0x11F0;

inline void succeed(const Result &result, Where where = Where::here()) {
    if (!result.ok()) fail(result.message(), where);
}

inline void refuse(const Result &result, int32_t code, const std::string &cause,
                   Where where = Where::here()) {
    expect_eq(result.code(), code, "the code", where);
    expect(contains(result.message(), cause), "'" + result.message() + "' says " + cause, where);
}

// A test, which the command line chooses by name.
struct Case {
    Case(const char *name, void (*run)()) { all()[name] = run; }
    static std::map<std::string, void (*)()> &all();
};

// ROCr, its first GPU, and a kernel that does nothing.
class Gpu {
public:
    Gpu();
    ~Gpu();

    // The engine gets memory that is checked for leaks when the GPU goes away.
    Result Open(Device &device);
    size_t allocations() const;
    // A launch of this many 64-item groups has as many waves.
    Packet Dispatch(uint32_t groups, hsa_signal_t done) const;

    hsa_agent_t agent{};

private:
    class Supplier;
    void *Allocate(size_t bytes) const;

    hsa_amd_memory_pool_t pool_{};
    void *kernel_ = nullptr;
    mutable std::mutex mutex_;
    size_t allocations_ = 0;
    std::map<void *, size_t> lent_;
};

// A hardware queue, which several command queues may share.
class Ring {
public:
    explicit Ring(const Gpu &gpu);
    ~Ring() { hsa_queue_destroy(queue); }

    hsa_queue_t *queue = nullptr;
    std::mutex mutex;
};

// An in-order command queue.
class Queue {
public:
    Queue(const Gpu &gpu, const Device &device, Ring &ring);
    ~Queue();

    size_t id() const { return reinterpret_cast<size_t>(this); }

    Result Begin(PerfCounterProfile &profile);
    Result End(PerfCounterProfile &profile);
    Result Submit(Step step);
    // Runs a kernel, waits for it and reports it. Returns the engine's warning, if any.
    std::string_view Launch(uint32_t groups, const char *name = "idle");
    void Finish();

    // Begin, one launch, End and Finish.
    Result Measure(PerfCounterProfile &profile, uint32_t groups);

private:
    Place place() const { return {reinterpret_cast<size_t>(ring_.queue), id()}; }
    void AwaitDone();

    const Gpu &gpu_;
    const Device &device_;
    Ring &ring_;
    hsa_signal_t done_{};
};

// A GPU with the engine on it, and one queue.
struct Runtime {
    Runtime() { succeed(gpu.Open(device)); }

    PerfCounter Counter(uint64_t block, uint64_t event) const;

    Gpu gpu;
    Device device;
    Ring ring{gpu};
    Queue queue{gpu, device, ring};
};

uint64_t ValueOf(const PerfCounter &counter, Where where = Where::here());

// Runs `work` with each number below `count` at once, and passes a failure on.
void InThreads(uint32_t count, const std::function<void(uint32_t)> &work);

}  // namespace toy
