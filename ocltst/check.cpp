#include "check.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

namespace ocltst {
namespace {

// Points stderr at a file in memory while it lives.
class Redirect {
public:
    Redirect() {
        expect(file_ >= 0 && saved_ >= 0 && dup2(file_, STDERR_FILENO) >= 0,
               "stderr can be redirected");
    }
    Redirect(const Redirect &) = delete;
    ~Redirect() {
        dup2(saved_, STDERR_FILENO);
        close(saved_);
        close(file_);
    }

    std::vector<std::string> lines() const {
        std::ifstream text("/proc/self/fd/" + std::to_string(file_));
        std::vector<std::string> lines;
        for (std::string line; std::getline(text, line);) {
            if (line.rfind("wavemeter: ", 0) == 0) lines.push_back(line);
        }
        return lines;
    }

private:
    int file_ = memfd_create("stderr", MFD_CLOEXEC);
    int saved_ = dup(STDERR_FILENO);
};

}  // namespace

void fail(const std::string &message, Where where) {
    const char *slash = std::strrchr(where.file, '/');
    const std::string file = slash ? slash + 1 : where.file;
    throw Failure(file + ":" + std::to_string(where.line) + ": " + message);
}

std::vector<std::string> stderr_of(const std::function<void()> &action) {
    Redirect redirect;
    action();
    return redirect.lines();
}

std::string expect_refusal(int32_t status, const std::function<int32_t()> &call, Where where) {
    const auto lines = stderr_of([&] { expect_eq(call(), status, "the status", where); });
    expect_eq(lines.size(), 1, "the number of lines on stderr", where);
    return lines.front();
}

}  // namespace ocltst
