// Once warm, a counter window and an activity record cost no allocation and no driver call.
// This file replaces malloc, so the sanitized build leaves it out.
#include <dlfcn.h>

#include <cstdarg>

#include "records.h"
#include "runtime.hpp"

namespace {

struct Cost {
    size_t allocations = 0;
    size_t driver_calls = 0;
};

thread_local Cost spent;

}  // namespace

extern "C" {

void *__libc_malloc(size_t);
void *__libc_calloc(size_t, size_t);
void *__libc_realloc(void *, size_t);

void *malloc(size_t bytes) noexcept { return ++spent.allocations, __libc_malloc(bytes); }

void *calloc(size_t count, size_t bytes) noexcept {
    return ++spent.allocations, __libc_calloc(count, bytes);
}

void *realloc(void *old, size_t bytes) noexcept {
    return ++spent.allocations, __libc_realloc(old, bytes);
}

int ioctl(int file, unsigned long request, ...) noexcept {
    static const auto next = reinterpret_cast<decltype(&ioctl)>(dlsym(RTLD_NEXT, "ioctl"));
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    ++spent.driver_calls;
    return next(file, request, argument);
}
}

namespace toy {
namespace {

const Case steady_state("steady-state", [] {
    Runtime runtime;
    std::vector<PerfCounter> counters;
    for (uint64_t i = 0; i < 8; ++i) counters.push_back(runtime.Counter(kSq, kWavesEvent + i));
    activity::Subscription subscription;
    records_reset(~0u);
    succeed(activity::Subscription::Create(records_callback, subscription));
    activity::Command kernel;
    kernel.kind = kKernel;
    PerfCounterProfile profile;

    const auto cost_of_cycles = [&](int cycles) {
        spent = {};
        for (int i = 0; i < cycles; ++i) {
            profile.Clear();
            for (const PerfCounter &counter : counters) succeed(profile.Add(counter));
            succeed(runtime.queue.Begin(profile));
            activity::ReportActivity(kernel);
            succeed(runtime.queue.End(profile));
            // How a runtime waits for its GPU is its own business.
            const Cost before_waiting = spent;
            runtime.queue.Finish();
            spent = before_waiting;
            for (const PerfCounter &counter : counters) ValueOf(counter);
        }
        return spent;
    };
    const Cost cold = cost_of_cycles(3), warm = cost_of_cycles(200);
    expect(cold.allocations > 0 && cold.driver_calls > 0, "both are being counted");
    expect_eq(warm.allocations, 0, "the number of allocations");
    expect_eq(warm.driver_calls, 0, "the number of driver calls");
});

}  // namespace
}  // namespace toy
