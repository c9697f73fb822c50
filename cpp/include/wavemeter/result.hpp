// How the engine reports failure. Nothing in this API throws.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

namespace wavemeter {

// An OpenCL status code and, unless it is 0, one line that names the cause.
// It is not called Status because Xlib, which GPU runtimes include, defines that as a macro.
class [[nodiscard]] Result {
public:
    Result() = default;
    Result(int32_t code, std::string message) : code_(code), message_(std::move(message)) {}

    bool ok() const noexcept { return code_ == 0; }
    int32_t code() const noexcept { return code_; }
    const std::string &message() const noexcept { return message_; }

private:
    int32_t code_ = 0;
    std::string message_;
};

}  // namespace wavemeter
