// Counter windows, through the C++ API, on real ROCr over the simulator.
#include <cstdio>
#include <list>

#include "runtime.hpp"

namespace toy {
namespace {

// The simulator's rule, for one launch of `waves` waves.
uint64_t Expected(uint64_t block, uint64_t event, uint64_t waves) {
    if (block == kSq && event == kWavesEvent) return waves;
    return waves * (event + 1) + 1000 * ((block >> 8 & 0xff) + 1);
}

PerfCounterProfile ProfileOf(std::initializer_list<PerfCounter> counters) {
    PerfCounterProfile profile;
    for (const PerfCounter &counter : counters) succeed(profile.Add(counter));
    return profile;
}

const Case exact_values("exact-values", [] {
    Runtime runtime;
    const PerfCounter waves = runtime.Counter(kSq, kWavesEvent);
    const PerfCounter again = runtime.Counter(kSq, kWavesEvent);
    const PerfCounter other = runtime.Counter(kSq, 26), clock = runtime.Counter(kGrbm, 0);
    PerfCounterProfile profile = ProfileOf({waves, again, other, clock});
    uint64_t value;
    refuse(waves.Value(value), kNotAvailable, "End");

    size_t allocations = 0;
    for (uint32_t groups = 1; groups <= 40; ++groups) {
        runtime.queue.Launch(1000);
        succeed(runtime.queue.Measure(profile, groups));
        expect_eq(ValueOf(waves), groups, "the wave count");
        expect_eq(ValueOf(again), groups, "the same event's count");
        expect_eq(ValueOf(other), Expected(kSq, 26, groups), "the other SQ count");
        expect_eq(ValueOf(clock), Expected(kGrbm, 0, groups), "the clock");
        if (groups == 2) allocations = runtime.gpu.allocations();
    }
    expect_eq(runtime.gpu.allocations(), allocations, "the number of buffers ever asked for");
});

const Case refusals("refusals", [] {
    Device closed;
    PerfCounter counter;
    refuse(Device::Open(1, nullptr, closed), kOutOfResources, "hsa_system_get_info");
    refuse(PerfCounter::Create(closed, kSq, 0, counter), kInvalidOperation, "not open");

    Runtime runtime;
    refuse(Device::Open(1, nullptr, closed), kInvalidDevice, "agent");
    refuse(Device::Open(runtime.gpu.agent.handle, nullptr, closed), kOutOfResources, "allocate");
    refuse(PerfCounter::Create(runtime.device, nullptr, counter), kInvalidValue, "null");
    refuse(PerfCounter::Create(runtime.device, 9999, 0, counter), kInvalidValue, "9999");
    refuse(PerfCounter::Create(runtime.device, kSq, 516, counter), kInvalidValue, "516");

    PerfCounterProfile profile;
    refuse(profile.Add(counter), kInvalidOperation, "handle");
    refuse(runtime.queue.Begin(profile), kInvalidOperation, "empty");
    for (uint64_t event = 0; event < 9; ++event) succeed(profile.Add(runtime.Counter(kSq, event)));
    refuse(runtime.queue.Begin(profile), kInvalidOperation, "8 registers");
    refuse(runtime.queue.End(profile), kInvalidOperation, "without Begin");

    ClockRatios ratios{};
    refuse(SetClockMode(runtime.gpu.agent.handle, 8, ratios), kInvalidValue, "clock mode");
    succeed(SetClockMode(runtime.gpu.agent.handle, 1, ratios));
    expect_eq(ratios.engine, 0.75f, "the engine clock");
    expect_eq(runtime.device.PowerWarning(), "", "the warning");
});

const Case lifetimes("lifetimes", [] {
    Runtime runtime;
    Queue second(runtime.gpu, runtime.device, runtime.ring);
    const PerfCounter waves = runtime.Counter(kSq, kWavesEvent);
    PerfCounterProfile profile = ProfileOf({waves});
    uint64_t value;

    // A Begin that is dropped, as when its wait list fails.
    Step step;
    succeed(profile.Begin(runtime.device, runtime.queue.id(), step));
    Step moved = std::move(step);
    expect(moved && !step, "a step moves");
    moved = {};
    succeed(runtime.queue.End(profile));
    refuse(waves.Value(value), kNotAvailable, "never ran");

    // A window whose counters all go.
    PerfCounterProfile doomed = ProfileOf({runtime.Counter(kGrbm, 0)});
    succeed(runtime.queue.Begin(doomed));
    expect(!runtime.device.EndAbandoned(), "the profile keeps its counter");
    doomed.Clear();
    refuse(second.Begin(profile), kInvalidOperation, "another queue");
    succeed(runtime.queue.Submit(runtime.device.EndAbandoned()));

    // A window whose queue goes.
    succeed(Queue(runtime.gpu, runtime.device, runtime.ring).Begin(profile));
    refuse(waves.Value(value), kNotAvailable, "never ran");

    // The device's handle may go before its counters.
    succeed(second.Measure(profile, 3));
    runtime.device = {};
    expect_eq(ValueOf(waves), 3, "the wave count");
});

const Case shared_ring("shared-ring", [] {
    Runtime runtime;
    Queue neighbour(runtime.gpu, runtime.device, runtime.ring);
    const PerfCounter waves = runtime.Counter(kSq, kWavesEvent);
    // Returns how many warnings the neighbour's launches draw.
    const auto disturb = [&](PerfCounterProfile profile) {
        int warnings = 0;
        succeed(runtime.queue.Begin(profile));
        for (int round = 0; round < 3; ++round) {
            runtime.queue.Launch(2);
            warnings += !neighbour.Launch(100).empty();
        }
        succeed(runtime.queue.End(profile));
        runtime.queue.Finish();
        expect_eq(ValueOf(waves), 6, "the wave count");
        return warnings;
    };
    expect_eq(disturb(ProfileOf({waves})), 0, "the number of warnings for SQ alone");
    expect_eq(disturb(ProfileOf({waves, runtime.Counter(kGrbm, 0)})), 1, "the number with GRBM");

    // The second Begin must not reach the ring before the first End, which it would wait for.
    PerfCounterProfile profile = ProfileOf({waves});
    Step end, begin;
    succeed(runtime.queue.Begin(profile));
    succeed(profile.End(runtime.device, runtime.queue.id(), end));
    succeed(profile.Begin(runtime.device, neighbour.id(), begin));
    expect(begin.MustWait(), "the second window waits");
    succeed(runtime.queue.Submit(std::move(end)));
    succeed(neighbour.Submit(std::move(begin)));
});

// Eight threads on three rings compete for the registers, and launch all the while.
const Case counting_threads("counting-threads", [] {
    Runtime runtime;
    std::list<Ring> rings;
    for (int i = 0; i < 3; ++i) rings.emplace_back(runtime.gpu);
    InThreads(8, [&](uint32_t thread) {
        Queue queue(runtime.gpu, runtime.device, *std::next(rings.begin(), thread % rings.size()));
        const PerfCounter waves = runtime.Counter(kSq, kWavesEvent);
        PerfCounterProfile profile = ProfileOf({waves});
        for (uint32_t groups = 100 * thread + 1; groups <= 100 * thread + 10;) {
            queue.Launch(5000);
            const Result result = queue.Measure(profile, groups);
            if (result.ok()) {
                expect_eq(ValueOf(waves), groups++, "the wave count");
            } else {
                refuse(result, kInvalidOperation, "another queue");
            }
        }
    });
});

// Run with one call made to fail. The engine says so, and the next attempt is exact.
const Case recovery("recovery", [] {
    Gpu gpu;
    Ring ring(gpu);
    Device device;
    Queue queue(gpu, device, ring);
    PerfCounter waves;
    PerfCounterProfile profile;
    uint64_t value = 0;
    const auto twice_if_need_be = [](auto attempt, Where where = Where::here()) {
        const Result result = attempt();
        if (result.ok()) return;
        std::printf("refused: %s\n", result.message().c_str());
        succeed(attempt(), where);
    };
    twice_if_need_be([&] { return gpu.Open(device); });
    twice_if_need_be([&] { return PerfCounter::Create(device, kSq, kWavesEvent, waves); });
    succeed(profile.Add(waves));
    twice_if_need_be([&] {
        Result result = queue.Measure(profile, 12);
        return result.ok() ? waves.Value(value) : result;
    });
    expect_eq(value, 12, "the wave count");
});

const Case no_aqlprofile("no-aqlprofile", [] {
    Gpu gpu;
    Device device;
    refuse(gpu.Open(device), kInvalidOperation, "libhsa-amd-aqlprofile64.so");
    Ring ring(gpu);
    Queue(gpu, device, ring).Launch(1);
});

// Shows that leak detection sees the engine's objects.
const Case deliberate_leak("deliberate-leak", [] {
    for (int i = 0; i < 10; ++i) {
        alignas(PerfCounterProfile) char room[sizeof(PerfCounterProfile)];
        new (room) PerfCounterProfile;
    }
});

// Run under `wavemeter run --pmc`.
const Case tool_owns_counters("tool-owns-counters", [] {
    Runtime runtime;
    PerfCounterProfile profile = ProfileOf({runtime.Counter(kSq, kWavesEvent)});
    refuse(runtime.queue.Begin(profile), kInvalidOperation, "--pmc");
    runtime.queue.Launch(7);
});

}  // namespace
}  // namespace toy
