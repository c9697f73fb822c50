// OCLPerfCounters: exact values from several blocks of each GPU.
#include "simulated.hpp"

namespace ocltst {
namespace {

// A counter, and what it must count in a launch of so many groups.
struct Known {
    Selector selector;
    std::function<cl_ulong(size_t)> count;
};

// A block index, and the hardware that it must reach.
struct Case {
    Selector selector;
    cl_ulong block;
    cl_ulong instance;
};

// The first two of each generation are those that AMD's test of this name asks for.
std::vector<Case> cases_for(Gpu &gpu) {
    using S = Simulated;
    const Simulated simulated(gpu);
    const auto by_own_index = [](cl_ulong block, cl_ulong instance, cl_ulong event) {
        return Case{{CL_PERFCOUNTER_BLOCK_WAVEMETER(block, instance), event}, block, instance};
    };
    const Case waves{simulated.sq(kWavesEvent), S::kSq, 0}, other_sq{simulated.sq(26), S::kSq, 0};
    const cl_ulong channel = gpu.arch() == "gfx1151" ? 3 : 11;  // that one has only four
    switch (simulated.generation()) {
        case 9:
            return {waves, {{97, 2}, S::kMcVmL2, 0}, other_sq, {{9, 0}, S::kGrbm, 0},
                    {{41, 17}, S::kTcc, 0}, {{56, 17}, S::kTcc, 15}, {{25, 15}, S::kTa, 2},
                    by_own_index(S::kTcc, 7, 3)};
        case 10:
        case 11:
            return {waves, {{74, 13}, S::kCpc, 0}, other_sq, {{9, 0}, S::kGrbm, 0},
                    {{108, 42}, S::kGl2c, 0}, {{108 + channel, 42}, S::kGl2c, channel}, {{26, 15}, S::kTa, 2},
                    by_own_index(S::kGl2c, 2, 3)};
        default:
            return {waves, by_own_index(S::kCpc, 0, 13), other_sq, by_own_index(S::kGrbm, 0, 0),
                    by_own_index(S::kGl2c, 7, 41), by_own_index(S::kTa, 1, 15)};
    }
}

std::vector<Known> known_counters(Gpu &gpu) {
    const Simulated simulated(gpu);
    if (gpu.is_nvidia()) {
        const auto warps = [=](size_t groups) { return simulated.waves(groups); };
        return {{nvidia("sm__warps_launched.sum"), warps},
                {nvidia("tpc__warps_launched_shader_cs.sum"), warps},
                {nvidia("gr__dispatch_count.sum"), [](size_t) { return 1; }}};
    }
    std::vector<Known> known;
    for (const Case &each : cases_for(gpu)) {
        const auto count = [=](size_t groups) {
            return simulated.count(each.block, each.instance, each.selector.event, groups);
        };
        known.push_back({each.selector, count});
    }
    return known;
}

void perf_counters(Gpu &gpu) {
    const Queue queue = gpu.queue();
    const auto cases = known_counters(gpu);
    std::vector<Counter> counters;
    for (const Known &each : cases) counters.push_back(gpu.counter(each.selector));

    const auto check = [&](size_t i, const std::vector<size_t> &launches) {
        const auto &[selector, count] = cases[i];
        cl_ulong expected = 0;
        for (size_t groups : launches) expected += count(groups);
        expect_eq(gpu.data(counters[i]), expected,
                  "event " + std::to_string(selector.event) + " of block " +
                      std::to_string(selector.block));
    };

    for (size_t i = 0; i < cases.size(); ++i) {
        gpu.measure(queue, {counters[i].get()}, 1364 + i);
        check(i, {1364 + i});
    }

    // All at once, over several launches, with one on either side that must not count.
    const std::vector<size_t> launches{1, 77, 4096};
    gpu.launch(queue, 500);
    ok(gpu.begin(queue, handles(counters)));
    for (size_t groups : launches) gpu.launch(queue, groups);
    ok(gpu.end(queue, handles(counters)));
    gpu.launch(queue, 500);
    ok(clFinish(queue.get()));
    for (size_t i = 0; i < cases.size(); ++i) check(i, launches);
}

const Register value_test({"OCLPerfCounters", "exact values from several blocks", perf_counters});

}  // namespace
}  // namespace ocltst
