// clSetDeviceClockModeAMD.
#include "opencl.hpp"

namespace ocltst {
namespace {

// The simulator's clocks stand at 1275 of 1700 MHz and at 1200 of 1600 MHz.
constexpr float kSimulatedRatio = 0.75f;

cl_int set_mode(const Gpu &gpu, cl_DeviceClockMode_AMD mode,
                cl_set_device_clock_mode_output_amd *ratios = nullptr) {
    return gpu.amd.set_clock_mode(gpu.id(), {mode}, ratios);
}

void expect_ratios(const Gpu &gpu, cl_DeviceClockMode_AMD mode, float expected,
                   Where where = Where::here()) {
    cl_set_device_clock_mode_output_amd ratios{};
    ok(set_mode(gpu, mode, &ratios), where);
    expect_eq(ratios.engine_clock_ratio_to_peak, expected, "the engine ratio", where);
    expect_eq(ratios.memory_clock_ratio_to_peak, expected, "the memory ratio", where);
}

// It ends in the profiling mode, at which every GPU counts. Exit must undo that.
void clock_mode(Gpu &gpu) {
    expect_ratios(gpu, CL_DEVICE_CLOCK_MODE_QUERY_AMD, kSimulatedRatio);
    expect_ratios(gpu, CL_DEVICE_CLOCK_MODE_QUERYPEAK_AMD, 1);
    expect_refusal(CL_INVALID_VALUE, [&] { return set_mode(gpu, CL_DEVICE_CLOCK_MODE_COUNT_AMD); });

    // The profiling clocks can be read only while they are in force, which shows what was set.
    ok(set_mode(gpu, CL_DEVICE_CLOCK_MODE_PEAK_AMD));
    expect_refusal(CL_INVALID_OPERATION,
                   [&] { return set_mode(gpu, CL_DEVICE_CLOCK_MODE_QUERYPROFILING_AMD); });
    ok(set_mode(gpu, CL_DEVICE_CLOCK_MODE_PROFILING_AMD));
    expect_ratios(gpu, CL_DEVICE_CLOCK_MODE_QUERYPROFILING_AMD, kSimulatedRatio);
}

void clock_mode_not_permitted(Gpu &gpu) {
    const std::string message = expect_refusal(
        CL_INVALID_OPERATION, [&] { return set_mode(gpu, CL_DEVICE_CLOCK_MODE_PEAK_AMD); });
    expect(contains(message, "power_dpm_force_performance_level"), "the file is named");
    expect_ratios(gpu, CL_DEVICE_CLOCK_MODE_QUERY_AMD, kSimulatedRatio);
}

const Register clock_tests[] = {
    Register({"ClockMode", "queries answer from sysfs, and setting works", clock_mode}),
    Register({"ClockModeNotPermitted", "setting fails and says why", clock_mode_not_permitted,
              "a read-only power level"}),
};

}  // namespace
}  // namespace ocltst
