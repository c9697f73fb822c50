// The list of tests, which each file adds its own to.
#pragma once

#include <vector>

namespace ocltst {

class Gpu;

struct Test {
    const char *name;
    const char *description;
    void (*run)(Gpu &);
    // What the machine must be like. A test that says so runs only when asked for by name.
    const char *needs = nullptr;
};

inline std::vector<Test> &all_tests() {
    static std::vector<Test> tests;
    return tests;
}

struct Register {
    explicit Register(const Test &test) { all_tests().push_back(test); }
};

}  // namespace ocltst
