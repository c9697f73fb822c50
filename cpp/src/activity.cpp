#include <wavemeter/activity.hpp>

#include "bridge.hpp"

namespace wavemeter::activity {

// Stable Rust cannot export a thread-local, so this one lives here.
__thread uint64_t correlation_id __attribute__((tls_model("initial-exec"))) = 0;

namespace {

Result Subscribe(Callback callback, uint64_t &id) {
    return ToResult(bridge::subscribe(reinterpret_cast<size_t>(callback), id));
}

}  // namespace

Result Subscription::Create(Callback callback, Subscription &subscription) noexcept {
    subscription.Reset();
    return Subscribe(callback, subscription.id_);
}

void Subscription::Reset() noexcept {
    if (id_ != 0) bridge::unsubscribe(std::exchange(id_, 0));
}

Result SetTracerCallback(Callback callback) noexcept {
    // No lock, since a callback may call this while another thread waits here for it to return.
    static std::atomic<uint64_t> current{0};
    // The old one leaves first, or a callback registered twice would get some records twice.
    bridge::unsubscribe(current.exchange(0));
    if (!callback) return {};
    uint64_t id = 0;
    Result result = Subscribe(callback, id);
    bridge::unsubscribe(current.exchange(id));
    return result;
}

bool detail::AskSubscribers(Op op) noexcept { return bridge::is_enabled(static_cast<uint32_t>(op)); }

void ReportActivity(const Command &command) noexcept { bridge::report(command); }

void ReportActivity(const Command &task, const TaskKernel *kernels, size_t count) noexcept {
    bridge::report_task(task, {kernels, count});
}

Op OperationOf(uint32_t kind) noexcept { return static_cast<Op>(bridge::operation_of(kind)); }

const char *KindName(uint32_t kind) noexcept { return bridge::kind_name(kind); }

}  // namespace wavemeter::activity
