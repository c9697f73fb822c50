// Launches five kernels of 3 groups on an OpenCL runtime that embeds the engine, while listening
// to its tracer entry point. An attached libwavemeter.so must take neither that nor the counters.
#include <dlfcn.h>

#include <cstdio>

#include "opencl.hpp"
#include "records.h"

int main() try {
    using namespace ocltst;
    constexpr size_t kLaunches = 5;
    const Gpu gpu(gpu_devices().at(0));

    Dl_info server;
    expect(dladdr(reinterpret_cast<void *>(gpu.amd.create), &server), "a library serves counters");
    void *runtime = dlopen(server.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    expect(dlsym(runtime, "wavemeter_embedded"), std::string(server.dli_fname) + " embeds it");
    using Register = void (*)(decltype(&records_callback));
    records_reset(1);
    reinterpret_cast<Register>(dlsym(runtime, "hipRegisterTracerCallback"))(records_callback);

    const Queue queue = gpu.queue();
    for (size_t i = 0; i < kLaunches; ++i) gpu.launch(queue, 3);
    ok(clFinish(queue.get()));
    expect_eq(records_count(), kLaunches, "the number of the runtime's own records");
    return 0;
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
