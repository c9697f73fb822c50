// Begin and End on one queue.
#include <atomic>
#include <thread>

#include "simulated.hpp"

namespace ocltst {
namespace {

constexpr cl_ulong kSqRegisters = 8;

// A queue and a counter of waves.
struct Fixture {
    explicit Fixture(const Gpu &gpu, cl_command_queue_properties properties = 0)
        : simulated(gpu),
          queue(gpu.queue(properties)),
          counter(gpu.counter(simulated.sq(kWavesEvent))),
          list{counter.get()} {}

    Simulated simulated;
    Queue queue;
    Counter counter;
    Counters list;
};

// As many different SQ events as asked for, starting with the waves.
std::vector<Counter> sq_counters(const Gpu &gpu, cl_ulong count) {
    std::vector<Counter> counters;
    for (cl_ulong i = 0; i < count; ++i) {
        counters.push_back(gpu.counter(Simulated(gpu).sq(kWavesEvent + i)));
    }
    return counters;
}

void expect_no_data(const Gpu &gpu, const Counter &counter, Where where = Where::here()) {
    stderr_of([&] {
        expect_eq(gpu.data_status(counter), CL_PROFILING_INFO_NOT_AVAILABLE, "DATA's status", where);
    });
}

void data_is_never_stale(Gpu &gpu) {
    const auto [simulated, queue, counter, list] = Fixture(gpu);
    expect_no_data(gpu, counter);
    for (size_t groups : {7, 20}) {
        Gate before_begin(gpu.context()), before_end(gpu.context());
        ok(gpu.begin(queue, list, {before_begin.get()}));
        expect_no_data(gpu, counter);
        before_begin.open();
        gpu.launch(queue, groups);
        ok(clFinish(queue.get()));
        expect_no_data(gpu, counter);
        ok(gpu.end(queue, list, {before_end.get()}));
        expect_no_data(gpu, counter);
        before_end.open();
        ok(clFinish(queue.get()));
        expect_eq(gpu.data(counter), simulated.waves(groups), "the wave count");
    }

    // The value outlasts later windows that the counter has no part in.
    const Counter other = gpu.counter(simulated.sq(kWavesEvent));
    for (size_t groups : {1, 2, 3}) gpu.measure(queue, {other.get()}, groups);
    expect_eq(gpu.data(counter), simulated.waves(20), "the earlier wave count");
}

void refused_windows(Gpu &gpu) {
    const Fixture fixture(gpu);
    const auto &[simulated, queue, counter, list] = fixture;
    // A refused command that was enqueued all the same would wait here, and clFinish with it.
    Gate never(gpu.context());
    const auto refused = [&](auto call, const Counters &counters, Where where = Where::here()) {
        Event event = no_event();
        const auto enqueue = [&] {
            return (gpu.*call)(fixture.queue, counters, {never.get()}, &event);
        };
        const std::string message = expect_refusal(CL_INVALID_OPERATION, enqueue, where);
        expect(!event, "no event is returned", where);
        ok(clFinish(fixture.queue.get()), where);
        return message;
    };

    const auto too_many = sq_counters(gpu, kSqRegisters + 1);
    expect(contains(refused(&Gpu::begin, handles(too_many)), "SQ"), "the block is named");
    refused(&Gpu::end, handles(too_many));
    expect_no_data(gpu, too_many[0]);
    refused(&Gpu::end, list);

    // A refusal leaves an open window as it was.
    ok(gpu.begin(queue, list));
    gpu.launch(queue, 6);
    refused(&Gpu::begin, handles(too_many));
    refused(&Gpu::end, {counter.get(), too_many[1].get()});
    ok(gpu.end(queue, list));
    refused(&Gpu::end, list);
    expect_eq(gpu.data(counter), simulated.waves(6), "the wave count");
}

void one_event_twice(Gpu &gpu) {
    const auto [simulated, queue, counter, list] = Fixture(gpu);
    // With every register taken, a repeat that took another would be refused.
    const auto full = sq_counters(gpu, kSqRegisters);
    Counters repeats = handles(full);
    repeats.insert(repeats.end(), {counter.get(), counter.get(), full[0].get()});
    gpu.measure(queue, repeats, 9);
    expect_eq(gpu.data(counter), simulated.waves(9), "the second handle's wave count");
    expect_eq(gpu.data(full[0]), simulated.waves(9), "the first handle's wave count");
}

void begin_restarts(Gpu &gpu) {
    const auto [simulated, queue, counter, list] = Fixture(gpu);
    ok(gpu.begin(queue, list));
    gpu.launch(queue, 100);
    gpu.measure(queue, list, 3);
    expect_eq(gpu.data(counter), simulated.waves(3), "the wave count");
}

void windows_back_to_back(Gpu &gpu) {
    const Simulated simulated(gpu);
    const Queue queue = gpu.queue();
    std::vector<Counter> counters;
    Gate gate(gpu.context());
    gpu.launch(queue, 1, {gate.get()});
    for (size_t groups = 1; groups <= 20; ++groups) {
        counters.push_back(gpu.counter(simulated.sq(kWavesEvent)));
        ok(gpu.begin(queue, {counters.back().get()}));
        gpu.launch(queue, groups);
        ok(gpu.end(queue, {counters.back().get()}));
        gpu.launch(queue, 1000);
    }
    gate.open();
    ok(clFinish(queue.get()));
    for (size_t i = 0; i < counters.size(); ++i) {
        expect_eq(gpu.data(counters[i]), simulated.waves(i + 1), "the wave count");
    }
}

// The simulator ends the process if the GPU touches a freed buffer.
void release_in_flight(Gpu &gpu) {
    const auto [simulated, queue, counter, list] = Fixture(gpu);
    {
        Gate gate(gpu.context());
        auto doomed = sq_counters(gpu, 3);
        Counters both = handles(doomed);
        both.push_back(counter.get());
        ok(gpu.begin(queue, both, {gate.get()}));
        gpu.launch(queue, 4);
        ok(gpu.end(queue, both));
        doomed.clear();
    }
    ok(clFinish(queue.get()));
    expect_eq(gpu.data(counter), simulated.waves(4), "the survivor's wave count");

    for (cl_ulong round = 0; round < 24; ++round) {
        const auto doomed = sq_counters(gpu, 1 + round % kSqRegisters);
        ok(gpu.begin(queue, handles(doomed)));
        gpu.launch(queue, 1);
        ok(gpu.end(queue, handles(doomed)));
    }

    // Nobody can end a window whose counters are all gone, so it must not hold the GPU.
    ok(gpu.begin(queue, handles(sq_counters(gpu, 2))));
    ok(clFinish(queue.get()));
    gpu.measure(gpu.queue(), list, 8);
    expect_eq(gpu.data(counter), simulated.waves(8), "the wave count");
}

void wait_lists_and_events(Gpu &gpu) {
    const auto [simulated, queue, counter, list] = Fixture(gpu, CL_QUEUE_PROFILING_ENABLE);
    Gate before_begin(gpu.context()), before_end(gpu.context());
    Event begun = no_event(), ended = no_event();
    ok(gpu.begin(queue, list, {before_begin.get()}, &begun));
    gpu.launch(queue, 11);
    ok(gpu.end(queue, list, {begun.get(), before_end.get()}, &ended));
    ok(clFlush(queue.get()));

    static std::atomic<bool> called;
    called = false;
    const auto callback = [](cl_event, cl_int, void *) { called = true; };
    ok(clSetEventCallback(ended.get(), CL_COMPLETE, callback, nullptr));
    expect(status_of(begun) > CL_RUNNING, "Begin waits for its list");
    before_begin.open();
    ok(wait_for(begun));
    expect(status_of(ended) > CL_RUNNING, "End waits for its list");
    before_end.open();
    ok(wait_for(ended));
    expect_eq(gpu.data(counter), simulated.waves(11), "the wave count once End's event is complete");
    while (!called) std::this_thread::yield();

    const auto time = [](const Event &event, cl_profiling_info name) {
        cl_ulong ns = 0;
        ok(clGetEventProfilingInfo(event.get(), name, sizeof ns, &ns, nullptr));
        return ns;
    };
    const cl_ulong start = time(begun, CL_PROFILING_COMMAND_START);
    expect(0 < start && start < time(ended, CL_PROFILING_COMMAND_END), "the events have times");
    cl_command_queue owner = nullptr;
    ok(clGetEventInfo(ended.get(), CL_EVENT_COMMAND_QUEUE, sizeof owner, &owner, nullptr));
    expect(owner == queue.get(), "the event belongs to the queue");
}

void failed_wait_lists(Gpu &gpu) {
    const Fixture fixture(gpu);
    const auto &[simulated, queue, counter, list] = fixture;
    expect_refusal(CL_INVALID_EVENT_WAIT_LIST,
                   [&] { return gpu.begin(fixture.queue, fixture.list, {nullptr}); });
    expect_refusal(CL_INVALID_OPERATION, [&] { return gpu.end(fixture.queue, fixture.list); });

    for (const bool begin_fails : {true, false}) {
        Gate gate(gpu.context());
        const WaitList doomed{gate.get()}, none;
        Event begun = no_event(), ended = no_event();
        ok(gpu.begin(queue, list, begin_fails ? doomed : none, &begun));
        gpu.launch(queue, 2);
        ok(gpu.end(queue, list, begin_fails ? none : doomed, &ended));
        stderr_of([&] {
            gate.open(CL_INVALID_VALUE);
            ok(clFinish(fixture.queue.get()));
        });
        expect(status_of(begin_fails ? begun : ended) < 0, "the command fails with its wait list");
        expect_no_data(gpu, counter);

        gpu.measure(gpu.queue(), list, 5);
        expect_eq(gpu.data(counter), simulated.waves(5), "the next window's wave count");
    }
}

const Register window_tests[] = {
    Register({"DataIsNeverStale", "DATA waits for a completed End", data_is_never_stale}),
    Register({"RefusedWindows", "too many events; End without Begin", refused_windows}),
    Register({"OneEventTwice", "one register, and the true value for each", one_event_twice}),
    Register({"BeginRestarts", "a second Begin starts again from zero", begin_restarts}),
    Register({"WindowsBackToBack", "twenty windows in flight at once", windows_back_to_back}),
    Register({"ReleaseInFlight", "buffers live until the GPU is done", release_in_flight}),
    Register({"WaitListsAndEvents", "as for any enqueued command", wait_lists_and_events}),
    Register({"FailedWaitLists", "no value, and no harm to the next window", failed_wait_lists}),
};

}  // namespace
}  // namespace ocltst
