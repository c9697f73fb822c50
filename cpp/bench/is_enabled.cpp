// is_enabled engine|atomic: CPU time of IsEnabled with no subscriber, or of a bare atomic load.
#include <wavemeter/activity.hpp>

#include <cstdio>
#include <ctime>
#include <string_view>

namespace {

constexpr long kRounds = 50'000'000;
constexpr int kPerRound = 8;

std::atomic<uint32_t> flag{0};

// Several tests a round, so that they and not the loop's own branch are what is timed.
template <typename Test>
__attribute__((noinline, aligned(64))) double NanosecondsEach(Test test) {
    const std::clock_t start = std::clock();
    for (long round = 0; round < kRounds; ++round) {
#pragma GCC unroll kPerRound
        for (int i = 0; i < kPerRound; ++i) {
            if (__builtin_expect(test(), false)) std::puts("enabled");
        }
    }
    return 1e9 * (std::clock() - start) / CLOCKS_PER_SEC / (kRounds * kPerRound);
}

}  // namespace

int main(int count, char **arguments) {
    using namespace wavemeter::activity;
    // Were it never stored to, the compiler could drop the load.
    flag = count > 2;
    const bool engine = count > 1 && std::string_view(arguments[1]) == "engine";
    const double ns = engine ? NanosecondsEach([] { return IsEnabled(Op::Dispatch); })
                             : NanosecondsEach([] { return flag.load(std::memory_order_relaxed); });
    std::printf("cpu_ns=%.4f\n", ns);
}
