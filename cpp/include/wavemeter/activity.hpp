// Activity records: a runtime reports its finished commands, and subscribers receive them.
//
// Every function may be called from any thread.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "result.hpp"

// The Rust hub begins with one word per operation, non-zero while that operation has a subscriber.
// Hidden, so that reading it needs no indirection in a shared library.
extern "C" __attribute__((visibility("hidden"))) std::atomic<uint32_t> wavemeter_activity_hub[3];

namespace wavemeter::activity {

enum class Op : uint32_t { Dispatch, Copy, Barrier, Other };

inline constexpr uint32_t kDomain = 2;  // HIP_OPS

// What a callback receives; the layout is ROCclr's activity_record_t. It and the kernel name are
// valid only during the call.
struct Record {
    static constexpr uint32_t kBytesUnknown = 1;

    uint32_t domain;
    uint32_t kind;  // An OpenCL command type.
    Op op;
    uint32_t flags;
    uint64_t correlation_id;
    uint64_t begin_ns;
    uint64_t end_ns;
    int32_t device_id;
    uint64_t queue_id;
    union {
        uint64_t bytes;
        const char *kernel_name;
    };
};

// With null `data` it is asked whether it wants `op`, and 0 means yes. Otherwise `data` is a
// Record. It is called on the reporting threads, on several at once, and must not throw.
using Callback = int (*)(uint32_t domain, uint32_t op, void *data);

// A command that has reached its final status.
struct Command {
    uint32_t kind = 0;    // An OpenCL command type.
    bool failed = false;  // A failed command yields no record.
    uint64_t correlation_id = 0;
    uint64_t begin_ns = 0;
    uint64_t end_ns = 0;
    int32_t device_id = 0;
    uint64_t queue_id = 0;
    const char *kernel_name = nullptr;
    // A copy's width, height and depth in elements; 0 for a dimension it lacks.
    uint64_t region[3] = {};
    uint64_t element_bytes = 0;  // 0 if the size of the copy is unknown.
};

// One kernel of a task, which is a batch of kernels.
struct TaskKernel {
    const char *name;
    uint64_t begin_ns;
    uint64_t end_ns;
};

// The id of the API call that this thread is in, or 0. A runtime copies it into each new command.
extern __thread uint64_t correlation_id __attribute__((tls_model("initial-exec")));

// Sets correlation_id for one call, then restores that of the call around it.
class CorrelationScope {
public:
    explicit CorrelationScope(uint64_t id) noexcept : outer_(std::exchange(correlation_id, id)) {}
    ~CorrelationScope() { correlation_id = outer_; }
    CorrelationScope(const CorrelationScope &) = delete;
    CorrelationScope &operator=(const CorrelationScope &) = delete;

private:
    uint64_t outer_;
};

// Holds a callback's place among the subscribers.
class Subscription {
public:
    Subscription() = default;
    Subscription(Subscription &&other) noexcept : id_(std::exchange(other.id_, 0)) {}
    Subscription &operator=(Subscription other) noexcept {
        std::swap(id_, other.id_);
        return *this;
    }
    ~Subscription() { Reset(); }

    static Result Create(Callback callback, Subscription &subscription) noexcept;

    // Once this returns no call is in flight, unless it was itself called from a callback.
    void Reset() noexcept;

private:
    uint64_t id_ = 0;
};

// HIP's single slot, as one more subscriber: replaces the last callback given here; null clears it.
Result SetTracerCallback(Callback callback) noexcept;

namespace detail {
bool AskSubscribers(Op op) noexcept;
}

// Whether any subscriber wants `op` now. With no subscriber this is one relaxed load.
inline bool IsEnabled(Op op) noexcept {
    if (op >= Op::Other) return false;
    const auto &subscribers = wavemeter_activity_hub[static_cast<uint32_t>(op)];
    return __builtin_expect(subscribers.load(std::memory_order_relaxed) != 0, 0) &&
           detail::AskSubscribers(op);
}

// Gives the command's record to each subscriber that wants its operation.
void ReportActivity(const Command &command) noexcept;

// Reports a task as one record per kernel, all with the task's correlation id.
void ReportActivity(const Command &task, const TaskKernel *kernels, size_t count) noexcept;

// Op::Other for commands that are not activity, such as maps.
Op OperationOf(uint32_t kind) noexcept;

// The name that hipGetCmdName gives. Never null, and valid for ever.
const char *KindName(uint32_t kind) noexcept;

// The Rust side asserts the same numbers.
static_assert(sizeof(std::atomic<uint32_t>) == 4 && std::atomic<uint32_t>::is_always_lock_free);
static_assert(sizeof(Record) == 64 && alignof(Record) == 8);
static_assert(offsetof(Record, kind) == 4 && offsetof(Record, op) == 8);
static_assert(offsetof(Record, flags) == 12 && offsetof(Record, correlation_id) == 16);
static_assert(offsetof(Record, begin_ns) == 24 && offsetof(Record, end_ns) == 32);
static_assert(offsetof(Record, device_id) == 40 && offsetof(Record, queue_id) == 48);
static_assert(offsetof(Record, bytes) == 56 && offsetof(Record, kernel_name) == 56);
static_assert(sizeof(Command) == 88 && alignof(Command) == 8);
static_assert(offsetof(Command, failed) == 4 && offsetof(Command, correlation_id) == 8);
static_assert(offsetof(Command, begin_ns) == 16 && offsetof(Command, end_ns) == 24);
static_assert(offsetof(Command, device_id) == 32 && offsetof(Command, queue_id) == 40);
static_assert(offsetof(Command, kernel_name) == 48 && offsetof(Command, region) == 56);
static_assert(offsetof(Command, element_bytes) == 80);
static_assert(sizeof(TaskKernel) == 24 && alignof(TaskKernel) == 8);
static_assert(offsetof(TaskKernel, begin_ns) == 8 && offsetof(TaskKernel, end_ns) == 16);

}  // namespace wavemeter::activity
