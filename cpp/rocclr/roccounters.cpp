// Stands in for ROCclr's device/rocm/roccounters.cpp: gives the engine memory, and submits for it.
//
// ROCclr's own counter command checks too late to return an error, has no room for the read packet
// and publishes packets header first. So Begin and End are commands of our own.
#include "device/rocm/roccounters.hpp"

#include <atomic>
#include <cstdio>

#include "device/rocm/rocvirtual.hpp"
#include "platform/commandqueue.hpp"
#include "wavemeter_revision.hpp"
#include "wavemeter_rocclr.hpp"
// Kept apart: ROCclr has chosen where ROCr's headers are by now.
#include <wavemeter/hsa_queue.hpp>

namespace wavemeter::rocclr {
namespace {

using amd::roc::VirtualGPU;

struct QueueCalls {
    static constexpr auto &Reserve = WAVEMETER_ROCR(hsa_, queue_add_write_index_screlease);
    static constexpr auto &ReadIndex = WAVEMETER_ROCR(hsa_, queue_load_read_index_scacquire);
    static constexpr auto &Ring = WAVEMETER_ROCR(hsa_, signal_store_screlease);
};

// Fine-grained memory of the CPU nearest to a GPU. Device::hostAlloc cannot make it executable.
class HostMemory final : public Memory {
public:
    explicit HostMemory(hsa_agent_t gpu) : gpu_(gpu) {}

    void *Allocate(size_t bytes, bool executable) noexcept override {
        constexpr uint32_t kExecutable = 1 << 2;  // Only the headers of ROCr 6.3 on name it.
        const hsa_amd_memory_pool_t pool = Pool();
        void *address = nullptr;
        const auto allocate = [&](uint32_t flags) {
            return WAVEMETER_ROCR(hsa_amd_, memory_pool_allocate)(pool, bytes, flags, &address);
        };
        hsa_status_t status = allocate(executable ? kExecutable : 0);
        // A ROCr that does not know the flag makes everything executable.
        if (status == HSA_STATUS_ERROR_INVALID_ARGUMENT) status = allocate(0);
        if (status != HSA_STATUS_SUCCESS) return nullptr;

        status = WAVEMETER_ROCR(hsa_amd_, agents_allow_access)(1, &gpu_, nullptr, address);
        if (status == HSA_STATUS_SUCCESS) return address;
        Free(address, bytes);
        return nullptr;
    }

    void Free(void *address, size_t) noexcept override {
        WAVEMETER_ROCR(hsa_amd_, memory_pool_free)(address);
    }

private:
    // Where ROCr has none, the handle stays 0, from which allocation fails.
    hsa_amd_memory_pool_t Pool() const {
        const auto visit = [](hsa_amd_memory_pool_t pool, void *found) {
            uint32_t flags = 0;
            const auto attribute = HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS;
            WAVEMETER_ROCR(hsa_amd_, memory_pool_get_info)(pool, attribute, &flags);
            if (!(flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED)) return HSA_STATUS_SUCCESS;
            *static_cast<hsa_amd_memory_pool_t *>(found) = pool;
            return HSA_STATUS_INFO_BREAK;
        };
        hsa_agent_t cpu{};
        hsa_amd_memory_pool_t pool{};
        const auto nearest = static_cast<hsa_agent_info_t>(HSA_AMD_AGENT_INFO_NEAREST_CPU);
        WAVEMETER_ROCR(hsa_, agent_get_info)(gpu_, nearest, &cpu);
        WAVEMETER_ROCR(hsa_amd_, agent_iterate_memory_pools)(cpu, visit, &pool);
        return pool;
    }

    const hsa_agent_t gpu_;
};

size_t KeyOf(const amd::HostQueue &queue) { return reinterpret_cast<size_t>(queue.vdev()); }

// Where the command queue is now, which the engine hears of if that can change.
Place Locate(const Device &engine, VirtualGPU &gpu) {
    const Place place{reinterpret_cast<size_t>(gpu.gpu_queue()),
                      reinterpret_cast<size_t>(static_cast<amd::device::VirtualDevice *>(&gpu))};
    if (revision::kGivesQueueBack) engine.Moved(place);
    return place;
}

// Command queues share hardware queues, and the engine must learn of packets in ring order.
std::unique_lock<std::mutex> LockRing(VirtualGPU &gpu) {
    static std::mutex rings[64];
    return std::unique_lock(rings[gpu.gpu_queue()->id % std::size(rings)]);
}

class StepCommand final : public amd::Command {
public:
    static amd::Command *Enqueue(const Device &engine, amd::HostQueue &queue,
                                 const EventWaitList &waits, Step step) {
        // Earlier commands complete only at a marker, and must not wait for another queue's window.
        if (step.MustWait()) {
            amd::Command *marker = new amd::Marker(queue, false);
            marker->enqueue();
            marker->release();
        }
        amd::Command *command = new StepCommand(engine, queue, waits, std::move(step));
        command->enqueue();
        return command;
    }

    void submit(amd::device::VirtualDevice &device) override {
        step_.WaitTurn();
        const Result result = Write(static_cast<VirtualGPU &>(device));
        Warn(result.message());
        if (!result.ok()) setStatus(result.code());
    }

    // Also reached when the wait list fails, which is how the engine hears of it.
    void releaseResources() override {
        step_ = {};
        Command::releaseResources();
    }

private:
    static constexpr cl_command_type kType = 1;  // As ROCclr's own counter command has it.

    StepCommand(const Device &engine, amd::HostQueue &queue, const EventWaitList &waits, Step step)
        : Command(queue, kType, waits), engine_(engine), step_(std::move(step)) {}

    Result Write(VirtualGPU &gpu) {
        constexpr bool kNoHostWait = true;
        const std::lock_guard execution(gpu.execution());
        gpu.profilingBegin(*this);  // From here on there is a hardware queue.
        // Under direct dispatch, the wait list is still to be turned into a barrier.
        if (!gpu.Barriers().IsExternalSignalListEmpty()) gpu.releaseGpuMemoryFence(kNoHostWait);

        auto ring = LockRing(gpu);
        Packets packets;
        Result result = step_.Submit(Locate(engine_, gpu), packets);
        WritePacketsWith<QueueCalls>(gpu.gpu_queue(), packets);
        ring.unlock();

        // The event now completes with ROCclr's next barrier, which also gives it GPU times.
        gpu.hasPendingDispatch();
        // Without a barrier of its own behind our packets, ROCclr would take the queue for idle.
        if (profilingInfo().enabled_ || revision::kGivesQueueBack) {
            gpu.releaseGpuMemoryFence(kNoHostWait);
        }
        revision::EndProfiling(gpu, *this);
        return result;
    }

    const Device &engine_;
    Step step_;
};

// ROCclr takes commands from a pool whose slots fit its own.
static_assert(sizeof(StepCommand) <= sizeof(amd::NDRangeKernelCommand));

struct Unreference {
    void operator()(amd::HostQueue *queue) const { queue->release(); }
};
// Dropping the last one waits for the queue, so do that outside any lock.
using QueueReference = std::unique_ptr<amd::HostQueue, Unreference>;

// The engine's view of one GPU. Never destroyed, as ROCr may be gone by then.
struct Counters {
    const amd::Device *owner = nullptr;
    Counters *next = nullptr;
    Device device;

    // Held from the engine's check until the command is enqueued, so both see one order.
    std::mutex mutex;
    PerfCounterProfile profile;
    // ROCclr does not announce the end of a queue, so we keep the one whose window is open.
    QueueReference open;
    bool power_checked = false;

    // Ends a window whose queue, or every counter, the program has released.
    [[nodiscard]] QueueReference EndOrphanedWindow() {
        if (!open) return nullptr;
        Step end = open->referenceCount() == 1 ? device.EndOnQueue(KeyOf(*open))
                                               : device.EndAbandoned();
        if (!end) return nullptr;
        StepCommand::Enqueue(device, *open, {}, std::move(end))->release();
        return std::move(open);
    }
};

std::atomic<Counters *> all_counters{nullptr};

Counters *Find(const amd::Device &device) {
    Counters *counters = all_counters.load(std::memory_order_acquire);
    while (counters && counters->owner != &device) counters = counters->next;
    return counters;
}

Result FindOrOpen(amd::Device &device, Counters *&found) {
    static std::mutex opening;
    if ((found = Find(device))) return {};
    const std::lock_guard lock(opening);
    if ((found = Find(device))) return {};

    auto counters = std::make_unique<Counters>();
    auto memory = std::make_unique<HostMemory>(hsa_agent_t{AgentOf(device)});
    Result result = Device::Open(AgentOf(device), std::move(memory), counters->device);
    if (!result.ok()) return result;
    counters->owner = &device;
    counters->next = all_counters.load(std::memory_order_relaxed);
#ifndef WAVEMETER_ROCCLR_EDITED
    if (!counters->next) {
        Warn("other queues' kernels may be counted in a window, because this runtime was built "
             "without the edits of docs/embedding.md");
    }
#endif
    all_counters.store(found = counters.release(), std::memory_order_release);
    return result;
}

}  // namespace

void Warn(std::string_view text) {
    if (text.empty()) return;
    std::fprintf(stderr, "wavemeter: %.*s\n", static_cast<int>(text.size()), text.data());
}

uint64_t AgentOf(const amd::Device &device) {
    // An offline device only compiles, and has no agent.
    if (!device.isOnline()) return 0;
    return static_cast<const amd::roc::Device &>(device).getBackendDevice().handle;
}

Result CreateCounter(amd::Device &device, const uint64_t *properties, PerfCounter &counter) {
    Counters *counters;
    Result result = FindOrOpen(device, counters);
    return result.ok() ? PerfCounter::Create(counters->device, properties, counter) : result;
}

Result ReleaseCounter(PerfCounter::Handle handle) {
    Result result = PerfCounter::Release(handle);
    for (Counters *gpu = all_counters.load(std::memory_order_acquire); gpu; gpu = gpu->next) {
        QueueReference orphaned;
        const std::lock_guard lock(gpu->mutex);
        orphaned = gpu->EndOrphanedWindow();
    }
    return result;
}

Result Enqueue(Edge edge, amd::HostQueue &queue, const cl_perfcounter_amd *counters, size_t count,
               const amd::Command::EventWaitList &waits, amd::Command *&command) {
    Counters *gpu;
    Result result = FindOrOpen(queue.device(), gpu);
    if (!result.ok()) return result;
    QueueReference orphaned;
    const std::lock_guard lock(gpu->mutex);
    orphaned = gpu->EndOrphanedWindow();

    for (size_t i = 0; counters && i < count && result.ok(); ++i) {
        result = gpu->profile.Add(reinterpret_cast<PerfCounter::Handle>(counters[i]));
    }
    Step step;
    if (result.ok()) {
        result = edge == Edge::Begin ? gpu->profile.Begin(gpu->device, KeyOf(queue), step)
                                     : gpu->profile.End(gpu->device, KeyOf(queue), step);
    }
    gpu->profile.Clear();
    if (!result.ok()) return result;

    if (!std::exchange(gpu->power_checked, true)) Warn(gpu->device.PowerWarning());
    command = StepCommand::Enqueue(gpu->device, queue, waits, std::move(step));
    // The caller holds this queue too, so a reference dropped here is not the last.
    if (edge == Edge::Begin) queue.retain();
    gpu->open.reset(edge == Edge::Begin ? &queue : nullptr);
    return result;
}

DispatchScope::DispatchScope(VirtualGPU &gpu) {
    const Counters *counters = Find(gpu.dev());
    if (!counters) return;
    ring_ = LockRing(gpu);
    Packets packets;
    Warn(counters->device.BeforeDispatch(Locate(counters->device, gpu), packets));
    WritePacketsWith<QueueCalls>(gpu.gpu_queue(), packets);
}

}  // namespace wavemeter::rocclr

// rocvirtual.cpp still links to ROCclr's own classes, although nothing makes the command that uses
// them. Should anything do so, it is told that the GPU is unsupported.
namespace amd::roc {

PerfCounter::PerfCounter(const Device &device, uint32_t, uint32_t, uint32_t)
    : roc_device_(device), info_(), event_(), profileRef_(nullptr), gfxVersion_(ROC_UNSUPPORTED) {}
PerfCounter::~PerfCounter() = default;
uint64_t PerfCounter::getInfo(uint64_t) const { return ~uint64_t{0}; }
void PerfCounter::setProfile(PerfCounterProfile *) {}

PerfCounterProfile::~PerfCounterProfile() = default;
bool PerfCounterProfile::initialize() { return false; }
hsa_ext_amd_aql_pm4_packet_t *PerfCounterProfile::createStartPacket() { return nullptr; }
hsa_ext_amd_aql_pm4_packet_t *PerfCounterProfile::createStopPacket() { return nullptr; }

}  // namespace amd::roc
