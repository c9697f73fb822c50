#include "runtime.hpp"

#include <cstdio>
#include <cstdlib>
#include <future>

namespace toy {
namespace {

constexpr size_t kPage = 4096;
constexpr uint16_t kGroupSize = 64;
constexpr uint32_t kRingSlots = 64;  // Small, so that it wraps often.

void check(hsa_status_t status, Where where = Where::here()) {
    expect_eq(status, HSA_STATUS_SUCCESS, "ROCr's status", where);
}

hsa_agent_t FirstAgent(hsa_device_type_t type) {
    std::vector<hsa_agent_t> agents;
    const auto collect = [](hsa_agent_t agent, void *list) {
        static_cast<decltype(agents) *>(list)->push_back(agent);
        return HSA_STATUS_SUCCESS;
    };
    check(hsa_iterate_agents(collect, &agents));
    for (hsa_agent_t agent : agents) {
        hsa_device_type_t actual;
        check(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &actual));
        if (actual == type) return agent;
    }
    fail("there is no such agent");
}

template <typename Aql>
Packet AsPacket(const Aql &aql) {
    static_assert(sizeof aql == sizeof(Packet));
    Packet packet;
    std::memcpy(&packet, &aql, sizeof packet);
    return packet;
}

}  // namespace

std::map<std::string, void (*)()> &Case::all() {
    static std::map<std::string, void (*)()> cases;
    return cases;
}

class Gpu::Supplier final : public Memory {
public:
    explicit Supplier(Gpu &gpu) : gpu_(gpu) {}

    void *Allocate(size_t bytes, bool) noexcept override {
        void *address = gpu_.Allocate(bytes);
        if (!address) return nullptr;
        // Nothing promises the engine zeroed memory.
        std::memset(address, 0xAB, bytes);
        const std::lock_guard lock(gpu_.mutex_);
        ++gpu_.allocations_;
        gpu_.lent_[address] = bytes;
        return address;
    }

    // A failed check in here ends the process.
    void Free(void *address, size_t bytes) noexcept override {
        const std::lock_guard lock(gpu_.mutex_);
        const auto lent = gpu_.lent_.extract(address);
        expect(lent && lent.mapped() == bytes, "the engine frees what it was given, once");
        hsa_amd_memory_pool_free(address);
    }

private:
    Gpu &gpu_;
};

Gpu::Gpu() {
    check(hsa_init());
    agent = FirstAgent(HSA_DEVICE_TYPE_GPU);
    const auto first = [](hsa_amd_memory_pool_t pool, void *found) {
        *static_cast<hsa_amd_memory_pool_t *>(found) = pool;
        return HSA_STATUS_INFO_BREAK;
    };
    hsa_amd_agent_iterate_memory_pools(FirstAgent(HSA_DEVICE_TYPE_CPU), first, &pool_);
    // The simulator runs no code: all zeros is a wave64 kernel's descriptor, and its arguments.
    kernel_ = Allocate(kPage);
    expect(kernel_ != nullptr, "there is memory for the kernel");
    std::memset(kernel_, 0, kPage);
}

Gpu::~Gpu() {
    if (!lent_.empty() && std::uncaught_exceptions() == 0) {
        std::fprintf(stderr, "the engine has not freed %zu buffers\n", lent_.size());
        std::abort();
    }
    hsa_amd_memory_pool_free(kernel_);
    hsa_shut_down();
}

void *Gpu::Allocate(size_t bytes) const {
    void *address = nullptr;
    if (hsa_amd_memory_pool_allocate(pool_, bytes, 0, &address) != HSA_STATUS_SUCCESS) return nullptr;
    if (hsa_amd_agents_allow_access(1, &agent, nullptr, address) == HSA_STATUS_SUCCESS) return address;
    hsa_amd_memory_pool_free(address);
    return nullptr;
}

Result Gpu::Open(Device &device) {
    return Device::Open(agent.handle, std::make_unique<Supplier>(*this), device);
}

size_t Gpu::allocations() const {
    const std::lock_guard lock(mutex_);
    return allocations_;
}

Packet Gpu::Dispatch(uint32_t groups, hsa_signal_t done) const {
    hsa_kernel_dispatch_packet_t packet{};
    // No barrier bit, as with some of ROCclr's dispatches.
    packet.header = HSA_PACKET_TYPE_KERNEL_DISPATCH;
    packet.setup = 1;
    packet.workgroup_size_x = kGroupSize;
    packet.grid_size_x = groups * kGroupSize;
    packet.workgroup_size_y = packet.workgroup_size_z = packet.grid_size_y = packet.grid_size_z = 1;
    packet.kernel_object = reinterpret_cast<uint64_t>(kernel_);
    packet.kernarg_address = kernel_;
    packet.completion_signal = done;
    return AsPacket(packet);
}

Ring::Ring(const Gpu &gpu) {
    check(hsa_queue_create(gpu.agent, kRingSlots, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr,
                           UINT32_MAX, UINT32_MAX, &queue));
    check(hsa_amd_profiling_set_profiler_enabled(queue, 1));
}

Queue::Queue(const Gpu &gpu, const Device &device, Ring &ring)
    : gpu_(gpu), device_(device), ring_(ring) {
    check(hsa_signal_create(1, 0, nullptr, &done_));
}

Queue::~Queue() {
    (void)Submit(device_.EndOnQueue(id()));
    Finish();
    hsa_signal_destroy(done_);
}

Result Queue::Begin(PerfCounterProfile &profile) {
    Step step;
    Result result = profile.Begin(device_, id(), step);
    return result.ok() ? Submit(std::move(step)) : result;
}

Result Queue::End(PerfCounterProfile &profile) {
    Step step;
    Result result = profile.End(device_, id(), step);
    return result.ok() ? Submit(std::move(step)) : result;
}

Result Queue::Submit(Step step) {
    step.WaitTurn();
    const std::lock_guard lock(ring_.mutex);
    Packets packets;
    Result result = step.Submit(place(), packets);
    WritePackets(ring_.queue, packets);
    return result;
}

std::string_view Queue::Launch(uint32_t groups, const char *name) {
    const bool traced = activity::IsEnabled(activity::Op::Dispatch);
    std::unique_lock lock(ring_.mutex);
    Packets packets;
    const std::string_view warning = device_.BeforeDispatch(place(), packets);
    packets.slots[packets.count++] = gpu_.Dispatch(groups, done_);
    WritePackets(ring_.queue, packets);
    lock.unlock();
    AwaitDone();

    if (traced) {
        hsa_amd_profiling_dispatch_time_t time;
        check(hsa_amd_profiling_get_dispatch_time(gpu_.agent, done_, &time));
        activity::Command command;
        command.kind = kKernel;
        command.correlation_id = activity::correlation_id;
        command.begin_ns = time.start;
        command.end_ns = time.end;
        command.queue_id = ring_.queue->id;
        command.kernel_name = name;
        activity::ReportActivity(command);
    }
    return warning;
}

void Queue::Finish() {
    hsa_barrier_and_packet_t barrier{};
    barrier.header = HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER;
    barrier.completion_signal = done_;
    Packets packets;
    packets.slots[packets.count++] = AsPacket(barrier);
    std::unique_lock lock(ring_.mutex);
    WritePackets(ring_.queue, packets);
    lock.unlock();
    AwaitDone();
}

void Queue::AwaitDone() {
    while (hsa_signal_wait_scacquire(done_, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX,
                                     HSA_WAIT_STATE_BLOCKED) != 0) {
    }
    hsa_signal_silent_store_relaxed(done_, 1);
}

Result Queue::Measure(PerfCounterProfile &profile, uint32_t groups) {
    Result result = Begin(profile);
    if (!result.ok()) return result;
    Launch(groups);
    result = End(profile);
    Finish();
    return result;
}

PerfCounter Runtime::Counter(uint64_t block, uint64_t event) const {
    PerfCounter counter;
    succeed(PerfCounter::Create(device, block, event, counter));
    return counter;
}

uint64_t ValueOf(const PerfCounter &counter, Where where) {
    uint64_t value = 0;
    succeed(counter.Value(value), where);
    return value;
}

void InThreads(uint32_t count, const std::function<void(uint32_t)> &work) {
    std::vector<std::future<void>> threads;
    for (uint32_t i = 0; i < count; ++i) threads.push_back(std::async(std::launch::async, work, i));
    for (auto &thread : threads) thread.get();
}

}  // namespace toy

int main(int count, char **arguments) try {
    toy::expect(count > 1, "cases are named");
    for (int i = 1; i < count; ++i) toy::Case::all().at(arguments[i])();
    return 0;
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
