// Several queues on one GPU, which has a single set of counter registers.
#include "simulated.hpp"

namespace ocltst {
namespace {

// AMD's runtime has four hardware queues, so among this many some must share one.
constexpr int kCrowd = 9;

std::vector<Queue> crowd(const Gpu &gpu) {
    std::vector<Queue> queues;
    for (int i = 0; i < kCrowd; ++i) queues.push_back(gpu.queue());
    return queues;
}

void second_queue(Gpu &gpu) {
    const Simulated simulated(gpu);
    const Counter first = gpu.counter(simulated.sq(kWavesEvent));
    const Counter second = gpu.counter(simulated.sq(kWavesEvent));
    const auto queues = crowd(gpu);
    for (size_t i = 1; i < queues.size(); ++i) {
        const Queue &a = queues[0], &b = queues[i];
        Gate gate(gpu.context());
        ok(gpu.begin(a, {first.get()}));
        expect_refusal(CL_INVALID_OPERATION, [&] { return gpu.begin(b, {second.get()}); });
        expect_refusal(CL_INVALID_OPERATION, [&] { return gpu.end(b, {first.get()}); });

        // The first window is held open while the whole second one is enqueued and flushed.
        gpu.launch(a, 100 + i, {gate.get()});
        ok(gpu.end(a, {first.get()}));
        Event ended = no_event();
        ok(gpu.begin(b, {second.get()}));
        gpu.launch(b, i);
        ok(gpu.end(b, {second.get()}, {}, &ended));
        ok(clFlush(b.get()));
        expect(status_of(ended) > CL_COMPLETE, "the second window waits for the first");

        gate.open();
        ok(clFlush(a.get()));
        ok(clFinish(b.get()));
        ok(clFinish(a.get()));
        expect_eq(gpu.data(first), simulated.waves(100 + i), "the first window's wave count");
        expect_eq(gpu.data(second), simulated.waves(i), "the second window's wave count");
    }
}

void queue_released_in_window(Gpu &gpu) {
    const Simulated simulated(gpu);
    const Counter counter = gpu.counter(simulated.sq(kWavesEvent));
    const Queue survivor = gpu.queue();
    {
        const Queue doomed = gpu.queue();
        ok(gpu.begin(doomed, {counter.get()}));
        gpu.launch(doomed, 100);
        ok(clFinish(doomed.get()));
    }
    // A new queue may well get the old one's address, but not its window.
    expect_refusal(CL_INVALID_OPERATION, [&] { return gpu.end(gpu.queue(), {counter.get()}); });
    gpu.measure(survivor, {counter.get()}, 2);
    expect_eq(gpu.data(counter), simulated.waves(2), "the wave count");
}

// Measures 3 groups on the first queue while each of the others runs 100.
cl_ulong count_among(const Gpu &gpu, const std::vector<Queue> &queues, const Counter &counter) {
    ok(gpu.begin(queues[0], {counter.get()}));
    gpu.launch(queues[0], 3);
    ok(clFinish(queues[0].get()));
    for (size_t i = 1; i < queues.size(); ++i) {
        gpu.launch(queues[i], 100);
        ok(clFinish(queues[i].get()));
    }
    ok(gpu.end(queues[0], {counter.get()}));
    ok(clFinish(queues[0].get()));
    return gpu.data(counter);
}

void other_queues_kernels(Gpu &gpu) {
    const Simulated simulated(gpu);
    const Counter counter = gpu.counter(simulated.sq(kWavesEvent));

    // Two queues have a hardware queue each. The second has had a window of its own before.
    std::vector<Queue> queues;
    queues.push_back(gpu.queue());
    queues.push_back(gpu.queue());
    gpu.measure(queues[1], {counter.get()}, 1);
    auto warnings = stderr_of([&] {
        expect_eq(count_among(gpu, queues, counter), simulated.waves(3), "the wave count");
    });
    expect_eq(warnings.size(), 0, "the number of warnings");

    queues = crowd(gpu);
    bool exact = true;
    warnings = stderr_of([&] {
        for (int round = 0; round < 2; ++round) {
            exact &= count_among(gpu, queues, counter) == simulated.waves(3);
        }
    });
    // The warning comes once in a process, so an earlier GPU may have had it.
    static size_t warned = 0;
    warned += warnings.size();
    expect(warned == 1 || (exact && warned == 0), "the count is exact, or there is one warning");
}

const Register queue_tests[] = {
    Register({"SecondQueue", "runs after the first window, or is refused", second_queue}),
    Register({"QueueReleasedInWindow", "its window ends with it", queue_released_in_window}),
    Register({"OtherQueuesKernels", "not counted, or one warning", other_queues_kernels}),
};

}  // namespace
}  // namespace ocltst
