// A runner in the style of AMD's ocltst, for the cl_amd counter functions of any OpenCL runtime.
#include <algorithm>
#include <cstdio>
#include <cstring>

#include "opencl.hpp"

namespace ocltst {
namespace {

constexpr const char *kUsage =
    "usage: ocltst [-l] [-t TEST]... [-x TEST]... [-d INDEX]\n"
    "  -l        list the tests\n"
    "  -t TEST   run only this test; may be repeated\n"
    "  -x TEST   leave this test out; may be repeated\n"
    "  -d INDEX  use only this GPU, counting from 0\n";

struct UsageError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct Options {
    bool help = false;
    bool list = false;
    std::vector<std::string> chosen;
    std::vector<std::string> excluded;
    std::string device;
};

std::string known_test(const std::string &name) {
    for (const Test &test : all_tests()) {
        if (name == test.name) return name;
    }
    throw UsageError("there is no test " + name + "; -l lists them");
}

Options parse(int count, char **arguments) {
    Options options;
    for (int i = 1; i < count; ++i) {
        const std::string flag = arguments[i];
        const auto value = [&] {
            if (++i == count) throw UsageError(flag + " needs a value");
            return arguments[i];
        };
        if (flag == "-h" || flag == "--help") {
            options.help = true;
        } else if (flag == "-l") {
            options.list = true;
        } else if (flag == "-t") {
            options.chosen.push_back(known_test(value()));
        } else if (flag == "-x") {
            options.excluded.push_back(known_test(value()));
        } else if (flag == "-d") {
            options.device = value();
        } else {
            throw UsageError("unknown option " + flag + "; -h lists them");
        }
    }
    return options;
}

std::vector<Test> select_tests(const Options &options) {
    std::vector<Test> tests;
    for (const Test &test : all_tests()) {
        const auto among = [&](const auto &names) {
            return std::find(names.begin(), names.end(), test.name) != names.end();
        };
        const bool wanted = options.chosen.empty() ? !test.needs : among(options.chosen);
        if (wanted && !among(options.excluded)) tests.push_back(test);
    }
    if (tests.empty()) throw UsageError("these options leave no test to run");
    return tests;
}

std::vector<cl_device_id> select_devices(const Options &options) {
    const auto devices = gpu_devices();
    if (devices.empty()) throw Failure("no OpenCL platform has a GPU; try under wavemeter-sim");
    if (options.device.empty()) return devices;
    for (size_t i = 0; i < devices.size(); ++i) {
        if (options.device == std::to_string(i)) return {devices[i]};
    }
    throw UsageError("-d takes a number below " + std::to_string(devices.size()));
}

void list_tests() {
    for (const Test &test : all_tests()) {
        std::printf("%-24s %s", test.name, test.description);
        if (test.needs) std::printf(" (by name only: needs %s)", test.needs);
        std::printf("\n");
    }
}

bool passes(const Test &test, Gpu &gpu) {
    // The name goes out first, so that a hang or a crash can be placed.
    std::printf("%-8s %-24s ", gpu.arch().c_str(), test.name);
    std::fflush(stdout);
    try {
        test.run(gpu);
        std::printf("PASSED\n");
        return true;
    } catch (const Failure &failure) {
        std::printf("FAILED %s\n", failure.what());
        return false;
    }
}

int run_tests(const Options &options) {
    const auto tests = select_tests(options);
    int passed = 0, failed = 0;
    for (cl_device_id device : select_devices(options)) {
        Gpu gpu(device);
        for (const Test &test : tests) ++(passes(test, gpu) ? passed : failed);
    }
    std::printf("%d passed, %d failed\n", passed, failed);
    return failed != 0;
}

}  // namespace
}  // namespace ocltst

int main(int count, char **arguments) try {
    using namespace ocltst;
    std::sort(all_tests().begin(), all_tests().end(),
              [](const Test &a, const Test &b) { return std::strcmp(a.name, b.name) < 0; });
    const Options options = parse(count, arguments);
    if (options.help) {
        std::fputs(kUsage, stdout);
    } else if (options.list) {
        list_tests();
    } else {
        return run_tests(options);
    }
    return 0;
} catch (const std::runtime_error &error) {
    std::fprintf(stderr, "ocltst: %s\n", error.what());
    return 2;
}
