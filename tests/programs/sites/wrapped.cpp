// Calls OpenCL through Khronos's C++ bindings. The tests find each line by its comment.
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <CL/opencl.hpp>

__attribute__((noinline)) void solve(cl::CommandQueue &queue, cl::Program &program) {
    cl::Kernel first(program, "first"), second(program, "second");
    for (int i = 0; i < 3; i++) {
        queue.enqueueNDRangeKernel(first, cl::NullRange, cl::NDRange(1));   // launches first
        queue.enqueueNDRangeKernel(second, cl::NullRange, cl::NDRange(1));  // launches second
    }
    queue.finish();
}

int main() {
    cl::Context context(CL_DEVICE_TYPE_ALL);
    cl::CommandQueue queue(context);
    cl::Program program(context, "kernel void first() {} kernel void second() {}", true);
    solve(queue, program);
    return 0;
}
