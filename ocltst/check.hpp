// Checks, which end a test by throwing.
#pragma once

#include <cstdint>
#include <functional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace ocltst {

// Thrown by a check; ends the test that made it.
struct Failure : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// The caller's position, when used as a default argument.
struct Where {
    const char *file;
    int line;
    static Where here(const char *file = __builtin_FILE(), int line = __builtin_LINE()) {
        return {file, line};
    }
};

[[noreturn]] void fail(const std::string &message, Where where = Where::here());

inline void expect(bool holds, const std::string &claim, Where where = Where::here()) {
    if (!holds) fail("expected that " + claim, where);
}

template <typename Actual, typename Expected>
void expect_eq(Actual actual, Expected expected, const std::string &what,
               Where where = Where::here()) {
    if (actual == static_cast<Actual>(expected)) return;
    std::ostringstream message;
    message << what << " is " << actual << ", not " << expected;
    fail(message.str(), where);
}

// For OpenCL calls that must succeed.
inline void ok(int32_t status, Where where = Where::here()) {
    if (status != 0) fail("OpenCL error " + std::to_string(status), where);
}

inline bool contains(const std::string &text, const std::string &part) {
    return text.find(part) != std::string::npos;
}

// wavemeter's lines on stderr during `action`. Debian's ROCr writes some of its own.
std::vector<std::string> stderr_of(const std::function<void()> &action);

// `call` must return `status` and say why on one line of stderr, which is returned.
std::string expect_refusal(int32_t status, const std::function<int32_t()> &call,
                           Where where = Where::here());

}  // namespace ocltst
