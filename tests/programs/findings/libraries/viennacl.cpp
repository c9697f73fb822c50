#include "common.h"
#define VIENNACL_WITH_OPENCL
#include <viennacl/vector.hpp>

using Vector = viennacl::vector<float>;

// Each case begins with this.
static Vector ones(size_t size) {
    viennacl::ocl::setup_context(0, context, device, new_queue(0));
    return viennacl::scalar_vector<float>(size, 1);
}

// It fills a device vector as it would a host's. The fix is one copy.
static void write_each_element() {
    Vector x = ones(30000);
    std::vector<float> values(x.size(), 2);
    if (fixed) viennacl::copy(values, x);
    for (size_t i = 0; i < x.size() && !fixed; i++) x[i] = values[i];
    viennacl::backend::finish();
}

// An iteration looks at one element after every step. The fix looks after every hundredth.
static void read_after_each_step() {
    Vector x = ones(is_gpu ? 1 << 20 : 1 << 12), b = x;
    for (int step = 0; step < 30000; step++) {
        x = 0.5f * x + 0.25f * b;
        if ((!fixed || step % 100 == 0) && float(x[0]) < 0) break;
    }
    viennacl::backend::finish();
}

// The expression needs a temporary vector. The fix keeps one.
static void make_a_temporary() {
    Vector x = ones(1 << 20), y = x, kept = x;
    for (int step = 0; step < 4000; step++) {
        if (fixed) y += kept = viennacl::linalg::element_prod(x, x);
        else y += viennacl::linalg::element_prod(x, x);
    }
    viennacl::backend::finish();
}

int main(int argc, char **argv) {
    static const scenario cases[] = {{"tiny-transfers", write_each_element},
                                     {"wait-per-launch", read_after_each_step},
                                     {"allocation-churn/gpu", make_a_temporary},
                                     {nullptr, nullptr}};
    return run_case(cases, argc, argv);
}
