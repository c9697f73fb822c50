// cycle_bench [CYCLES]: host CPU time of Begin, End, clFinish and reading 8 SQ counters.
//
// It works on any runtime with the cl_amd functions; AMD's own need AQLPROFILE_READ_API=0.
#include <dirent.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "simulated.hpp"

namespace ocltst {
namespace {

constexpr cl_ulong kCounters = 8;
constexpr long kWarmUp = 100;

// CPU time of every thread but the simulator's, which stand for the GPU.
double host_cpu_ns() {
    const std::string tasks = "/proc/self/task/";
    const std::unique_ptr<DIR, int (*)(DIR *)> folder(opendir(tasks.c_str()), closedir);
    expect(folder != nullptr, "/proc is mounted");
    double total = 0;
    while (const dirent *task = readdir(folder.get())) {
        std::string name;
        double ns = 0;
        std::ifstream(tasks + task->d_name + "/comm") >> name;
        std::ifstream(tasks + task->d_name + "/schedstat") >> ns;
        if (task->d_name[0] != '.' && name != "simulated-gpu") total += ns;
    }
    return total;
}

void run(long cycles) {
    const auto devices = gpu_devices();
    expect(!devices.empty(), "there is a GPU");
    const Gpu gpu(devices[0]);
    const Simulated simulated(gpu);
    const Queue queue = gpu.queue();
    std::vector<Counter> counters;
    for (cl_ulong i = 0; i < kCounters; ++i) {
        counters.push_back(gpu.counter(simulated.sq(kWavesEvent + i)));
    }
    Counters list = handles(counters);
    const auto cycle = [&] {
        ok(gpu.amd.begin(queue.get(), kCounters, list.data(), 0, nullptr, nullptr));
        ok(gpu.amd.end(queue.get(), kCounters, list.data(), 0, nullptr, nullptr));
        ok(clFinish(queue.get()));
        for (const Counter &counter : counters) gpu.data(counter);
    };

    for (long i = 0; i < kWarmUp; ++i) cycle();
    const double before = host_cpu_ns();
    for (long i = 0; i < cycles; ++i) cycle();
    const double spent = host_cpu_ns() - before;

    // A runtime that counts nothing must not win.
    gpu.measure(queue, list, 10);
    expect_eq(gpu.data(counters[0]), simulated.waves(10), "the wave count");
    std::printf("cycles=%ld cpu_ns=%.0f\n", cycles, spent / cycles);
}

}  // namespace
}  // namespace ocltst

int main(int count, char **arguments) try {
    const long cycles = count > 1 ? std::atol(arguments[1]) : 2000;
    ocltst::expect(cycles > 0, "CYCLES is a positive number");
    ocltst::run(cycles);
    return 0;
} catch (const ocltst::Failure &failure) {
    std::fprintf(stderr, "cycle_bench: %s\n", failure.what());
    return 1;
}
