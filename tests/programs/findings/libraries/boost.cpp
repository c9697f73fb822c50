#include "common.h"
#include <boost/compute/algorithm/accumulate.hpp>
#include <boost/compute/algorithm/reduce.hpp>
#include <boost/compute/algorithm/sort.hpp>
#include <boost/compute/container/vector.hpp>

namespace compute = boost::compute;

static compute::command_queue open_queue() { return compute::command_queue(new_queue(0)); }

// It reads a device vector as it would a host's. The fix is one copy.
static void read_each_element() {
    auto queue = open_queue();
    compute::vector<int> values(size_t{30000}, 1, queue);
    std::vector<int> copied(values.size());
    queue.finish();
    if (fixed) compute::copy(values.begin(), values.end(), copied.begin(), queue);
    for (size_t i = 0; i < values.size() && !fixed; i++) copied[i] = values[i];
}

// It sorts where the runtime's cache of kernels is off.
static void sort_without_a_cache() {
    auto queue = open_queue();
    compute::vector<float> values(size_t{1} << 16, 1.0f, queue);
    compute::sort(values.begin(), values.end(), queue);
    queue.finish();
}

// `accumulate` keeps the order of floating-point additions, and so uses one work-item.
static void accumulate_floats() {
    auto queue = open_queue();
    compute::vector<float> values(size_t{1} << 22, 1.0f, queue);
    float sum = 0;
    for (int turn = 0; turn < 10; turn++) {
        if (fixed) compute::reduce(values.begin(), values.end(), &sum, queue);
        else sum = compute::accumulate(values.begin(), values.end(), sum, queue);
    }
}

int main(int argc, char **argv) {
    static const scenario cases[] = {{"tiny-transfers", read_each_element},
                                     {"slow-build", sort_without_a_cache},
                                     {"small-grid/gpu", accumulate_floats},
                                     {nullptr, nullptr}};
    return run_case(cases, argc, argv);
}
