// Activity records, from the C++ API to a C callback.
#include <set>

#include "records.h"
#include "runtime.hpp"

namespace toy {
namespace {

using namespace wavemeter::activity;

constexpr uint32_t kTask = 0x11F1, kRead = 0x11F3, kReadImage = 0x11F6, kMap = 0x11FB,
                   kMarker = 0x11FE;
constexpr unsigned kEveryOp = 0b111, kOnlyCopies = 0b010;

Subscription Subscribe(unsigned wanted_ops) {
    records_reset(wanted_ops);
    Subscription subscription;
    succeed(Subscription::Create(records_callback, subscription));
    return subscription;
}

Command CommandOf(uint32_t kind) {
    Command command;
    command.kind = kind;
    return command;
}

const Case kernel_records("kernel-records", [] {
    Runtime runtime;
    expect(!IsEnabled(Op::Dispatch), "nothing is enabled without a subscriber");
    Subscription subscription = Subscribe(kEveryOp);
    {
        const CorrelationScope outer(41);
        {
            const CorrelationScope nested(42);
            runtime.queue.Launch(1, "inner");
        }
        runtime.queue.Launch(1, "outer");
    }
    subscription.Reset();
    runtime.queue.Launch(1, "unseen");

    expect_eq(records_count(), 2, "the number of records");
    const seen &inner = *records_at(0), &outer = *records_at(1);
    expect_eq(std::string(inner.name) + " " + outer.name, "inner outer", "the names");
    expect_eq(inner.correlation_id, 42, "the nested call's id");
    expect_eq(outer.correlation_id, 41, "the id after the nested call");
    expect_eq(correlation_id, 0, "the id outside any call");
    expect_eq(outer.kind, kKernel, "the kind");
    expect(0 < inner.begin_ns && inner.begin_ns <= inner.end_ns && inner.end_ns < outer.end_ns,
           "the records have the GPU's times");
});

const Case copy_records("copy-records", [] {
    const Subscription subscription = Subscribe(kOnlyCopies);
    expect(IsEnabled(Op::Copy) && !IsEnabled(Op::Dispatch) && !IsEnabled(Op::Other),
           "only copies are enabled");
    const Command rectangle{kRead, false, 5, 100, 250, 3, 9, nullptr, {16, 4, 0}, 2};
    Command huge = rectangle, failed = rectangle;
    huge.region[1] = huge.region[2] = uint64_t{1} << 40;
    failed.failed = true;
    for (const Command &command : {rectangle, huge, failed, CommandOf(kReadImage), CommandOf(kMap),
                                   CommandOf(kMarker), CommandOf(kKernel)}) {
        ReportActivity(command);
    }

    expect_eq(records_count(), 3, "the number of records");
    const seen &copy = *records_at(0);
    expect(copy.correlation_id == 5 && copy.begin_ns == 100 && copy.end_ns == 250 &&
               copy.device_id == 3 && copy.queue_id == 9 && copy.flags == 0,
           "every field arrives");
    expect_eq(copy.bytes, 128, "the rectangle's size");
    expect_eq(records_at(1)->bytes, UINT64_MAX, "a size that overflows");
    expect_eq(records_at(2)->flags, Record::kBytesUnknown, "the flags of an unknown size");

    expect(OperationOf(kMarker) == Op::Barrier && OperationOf(kMap) == Op::Other,
           "kinds have their operations");
    expect_eq(std::string(KindName(kRead)), "CopyDeviceToHost", "a kind's name");
    expect_eq(std::string(KindName(12345)), "Unknown command kind", "an unknown kind's name");
});

const Case batches("batches", [] {
    const Subscription subscription = Subscribe(kEveryOp);
    Command task = CommandOf(kTask);
    task.correlation_id = 77;
    const TaskKernel kernels[] = {{"a", 10, 20}, {nullptr, 30, 40}, {"c", 50, 60}};
    ReportActivity(task, nullptr, 0);
    ReportActivity(task, kernels, std::size(kernels));

    expect_eq(records_count(), std::size(kernels), "the number of records");
    for (size_t i = 0; i < std::size(kernels); ++i) {
        const seen &record = *records_at(i);
        expect_eq(std::string(record.name), kernels[i].name ? kernels[i].name : "", "the name");
        expect(record.kind == kTask && record.correlation_id == 77 &&
                   record.begin_ns == kernels[i].begin_ns && record.end_ns == kernels[i].end_ns,
               "each kernel has the task's id and its own times");
    }
});

const Case tracer_slot("tracer-slot", [] {
    Subscription subscription;
    refuse(Subscription::Create(nullptr, subscription), kInvalidValue, "null");
    subscription = Subscribe(kEveryOp);
    // Registering again replaces; the subscription is a subscriber of its own.
    succeed(SetTracerCallback(records_callback));
    succeed(SetTracerCallback(records_callback));
    ReportActivity(CommandOf(kMarker));
    expect_eq(records_count(), 2, "the number of records");
    succeed(SetTracerCallback(nullptr));
    ReportActivity(CommandOf(kMarker));
    expect_eq(records_count(), 3, "the number of records");

    std::vector<Subscription> crowd(31);
    for (Subscription &each : crowd) succeed(Subscription::Create(records_callback, each));
    refuse(SetTracerCallback(records_callback), kOutOfResources, "32 subscribers");
});

// One subscriber sees every launch of four threads, while another comes and goes.
const Case reporting_threads("reporting-threads", [] {
    constexpr uint32_t kThreads = 4, kLaunches = 200;
    static std::atomic<bool> subscribed, late_call;
    const Callback visitor = [](uint32_t, uint32_t, void *) {
        std::this_thread::yield();
        if (!subscribed) late_call = true;
        return 0;
    };
    Runtime runtime;
    const Subscription steady = Subscribe(kEveryOp);
    InThreads(kThreads, [&](uint32_t thread) {
        Queue queue(runtime.gpu, runtime.device, runtime.ring);
        for (uint32_t i = 0; i < kLaunches; ++i) {
            const CorrelationScope call(1 + thread * kLaunches + i);
            Subscription visiting;
            if (thread == 0) {
                subscribed = true;
                succeed(Subscription::Create(visitor, visiting));
            }
            queue.Launch(1);
            visiting.Reset();
            if (thread == 0) subscribed = false;
        }
    });

    std::set<uint64_t> ids;
    for (size_t i = 0; i < records_count(); ++i) ids.insert(records_at(i)->correlation_id);
    expect_eq(records_count(), kThreads * kLaunches, "the number of records");
    expect_eq(ids.size(), kThreads * kLaunches, "the number of different ids");
    expect(!late_call, "no call outlasts its subscription");
});

}  // namespace
}  // namespace toy
