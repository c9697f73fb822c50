// Hardware counters for a runtime that sits on ROCr.
//
// The engine builds packets and decodes results; the runtime supplies memory and submits. Begin
// and End are checked when they are enqueued, and give a Step, which the command carries until it
// is its turn. Objects may be used from any thread; a profile or a step from one at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "result.hpp"

namespace wavemeter {

namespace bridge {
struct Device;
struct Profile;

// Room for a Rust value. Its first word is 0 when it is empty, and it may be moved as bytes.
struct Ticket {
    uint64_t words[8];
};

struct Deleter {
    void operator()(Device *device) const noexcept;
    void operator()(Profile *profile) const noexcept;
};
}  // namespace bridge

// One AQL queue slot, header included. wavemeter/hsa_queue.hpp writes these to a queue.
struct Packet {
    uint64_t words[8];
};

// What the runtime must submit next, in order.
struct Packets {
    static constexpr size_t kCapacity = 16;

    size_t count = 0;
    Packet slots[kCapacity];
};

// Where a command runs. Any numbers will do, as long as they tell queues apart.
struct Place {
    size_t hardware_queue;
    size_t command_queue;  // Several may share one hardware queue.
};

// Clocks as fractions of their peaks.
struct ClockRatios {
    float memory;
    float engine;
};

// The runtime's memory. It is called from any thread, with the engine's locks held.
class Memory {
public:
    virtual ~Memory() = default;
    // Page-aligned host memory that the GPU can read and write, or null.
    virtual void *Allocate(size_t bytes, bool executable) noexcept = 0;
    virtual void Free(void *address, size_t bytes) noexcept = 0;
};

// An enqueued Begin or End. Dropping it unsubmitted says that its command failed: the window then
// has no value, and holds no other window up.
class Step {
public:
    Step() = default;
    Step(Step &&other) noexcept : ticket_(std::exchange(other.ticket_, {})) {}
    Step &operator=(Step other) noexcept {
        std::swap(ticket_, other.ticket_);
        return *this;
    }
    ~Step();

    explicit operator bool() const noexcept { return ticket_.words[0] != 0; }

    // Whether this is a Begin, and a window of another queue has yet to finish.
    bool MustWait() const noexcept;
    // Blocks while MustWait(). Hold no lock that the other queue needs.
    void WaitTurn() const noexcept;

    // Uses the step up. The runtime must submit the packets, of which there may be none.
    Result Submit(Place place, Packets &packets) noexcept;

private:
    friend class Device;
    friend class PerfCounterProfile;
    bridge::Ticket ticket_{};
};

// One GPU's counter registers; open each GPU once. Everything here must be gone before
// hsa_shut_down, or never be destroyed.
class Device {
public:
    // `agent` is the handle of an hsa_agent_t. `memory` lives until the last counter is gone.
    static Result Open(uint64_t agent, std::unique_ptr<Memory> memory, Device &device) noexcept;

    // Call before each kernel dispatch, and submit the packets right before it, with nothing in
    // between on that hardware queue. That keeps other queues' kernels out of a window. Where the
    // hardware cannot, the result is a warning for the user, once; otherwise it is empty.
    std::string_view BeforeDispatch(Place place, Packets &packets) const noexcept;

    // For a runtime that moves idle command queues between hardware queues: says where one is now,
    // ahead of BeforeDispatch and Step::Submit. Its open window follows it.
    void Moved(Place to) const noexcept;

    // These two end a window that the program no longer can: its counters are all gone, or its
    // queue is about to be. Unless the step is empty, submit it on the window's queue.
    Step EndAbandoned() const noexcept;
    Step EndOnQueue(size_t command_queue) const noexcept;

    // Says why counters will read zero at the present power level, if they will.
    std::string PowerWarning() const noexcept;

private:
    friend class PerfCounter;
    friend class PerfCounterProfile;
    std::unique_ptr<bridge::Device, bridge::Deleter> device_;
};

// A counted reference to one event of one block. It may be dropped while the GPU is counting.
class PerfCounter {
public:
    // As in a cl_perfcounter_amd. A stale or invented one is an error, never a crash.
    using Handle = size_t;

    PerfCounter() = default;
    PerfCounter(const PerfCounter &other) noexcept;
    PerfCounter(PerfCounter &&other) noexcept : handle_(other.Detach()) {}
    PerfCounter &operator=(PerfCounter other) noexcept {
        std::swap(handle_, other.handle_);
        return *this;
    }
    ~PerfCounter();

    // Block and event indices, and the property list, are those of clCreatePerfCounterAMD.
    static Result Create(const Device &device, uint64_t block, uint64_t event,
                         PerfCounter &counter) noexcept;
    static Result Create(const Device &device, const uint64_t *properties,
                         PerfCounter &counter) noexcept;

    // The count over the newest window, once the GPU has passed its End. It never waits.
    Result Value(uint64_t &value) const noexcept;

    Handle handle() const noexcept { return handle_; }
    // Hands this reference over to a C API, for which the three functions below are meant.
    Handle Detach() noexcept { return std::exchange(handle_, 0); }
    static Result Retain(Handle handle) noexcept;
    static Result Release(Handle handle) noexcept;
    static Result GetInfo(Handle handle, uint32_t name, size_t size, void *value,
                          size_t *size_ret) noexcept;

private:
    Handle handle_ = 0;
};

// Counters that are counted together, any number of times. It keeps them alive.
class PerfCounterProfile {
public:
    PerfCounterProfile() noexcept;

    Result Add(const PerfCounter &counter) noexcept { return Add(counter.handle()); }
    Result Add(PerfCounter::Handle handle) noexcept;
    // Keeps its room, so that filling it again allocates nothing.
    void Clear() noexcept;

    // Opens, restarts or closes the window of a command queue. Submit a queue's steps in the order
    // in which they were given out.
    Result Begin(const Device &device, size_t command_queue, Step &step) noexcept;
    Result End(const Device &device, size_t command_queue, Step &step) noexcept;

private:
    std::unique_ptr<bridge::Profile, bridge::Deleter> profile_;
};

// clSetDeviceClockModeAMD. It needs no aqlprofile, and so no open Device.
Result SetClockMode(uint64_t agent, uint32_t mode, ClockRatios &ratios) noexcept;

// The Rust side asserts the same numbers.
static_assert(sizeof(bridge::Ticket) == 64 && alignof(bridge::Ticket) == 8);
static_assert(sizeof(Packet) == 64 && alignof(Packet) == 8);
static_assert(sizeof(Packets) == 1032 && offsetof(Packets, slots) == 8);
static_assert(sizeof(Place) == 16 && offsetof(Place, command_queue) == 8);
static_assert(sizeof(ClockRatios) == 8 && offsetof(ClockRatios, engine) == 4);

}  // namespace wavemeter
