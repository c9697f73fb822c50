// What wavemeter-sim's GPUs count. The rule is written out again here, from docs/simulator.md, so
// that the tests share no code with what they test.
#pragma once

#include "opencl.hpp"

namespace ocltst {

constexpr cl_ulong kWavesEvent = 4;

class Simulated {
public:
    explicit Simulated(const Gpu &gpu)
        : generation_(gpu.is_nvidia() ? kNvidia
                                      : std::stoi(gpu.arch().substr(3, gpu.arch().size() - 5))) {}

    // 9 for gfx90a, 11 for gfx1100.
    int generation() const { return generation_; }

    Selector sq(cl_ulong event) const {
        switch (generation_) {
            case kNvidia:
                expect(event == kWavesEvent, "the test needs no SQ event but the waves");
                return nvidia("sm__warps_launched.sum");
            case 9: return {14, event};
            case 10: return {15, event};
            case 11: return {139, event};
            default: return {CL_PERFCOUNTER_BLOCK_WAVEMETER(kSq, 0), event};
        }
    }

    // This much holds on real hardware too.
    cl_ulong waves(size_t groups) const {
        return groups * Gpu::kGroupSize / (generation_ < 10 ? 64 : 32);
    }

    // One launch's count. `block` is aqlprofile's number.
    cl_ulong count(cl_ulong block, cl_ulong instance, cl_ulong event, size_t groups) const {
        if (block == kSq && event == kWavesEvent) return waves(groups);
        return waves(groups) * (event + 1) + 1000 * (block + 1) + 100000 * instance;
    }

    static constexpr cl_ulong kCpc = 0, kGrbm = 3, kSq = 6, kTa = 10, kTcc = 12, kMcVmL2 = 19,
                              kGl2c = 29;

private:
    // A real GPU, which serves the tests that count only waves.
    static constexpr int kNvidia = 100;

    int generation_;
};

}  // namespace ocltst
