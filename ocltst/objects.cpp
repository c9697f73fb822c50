// Creating, querying and releasing counters, and what happens where nothing can be counted.
#include "simulated.hpp"

namespace ocltst {
namespace {

using Properties = std::vector<cl_perfcounter_property>;

constexpr auto kBlock = CL_PERFCOUNTER_GPU_BLOCK_INDEX;
constexpr auto kCounter = CL_PERFCOUNTER_GPU_COUNTER_INDEX;
constexpr auto kEvent = CL_PERFCOUNTER_GPU_EVENT_INDEX;

void create_refuses_bad_input(Gpu &gpu) {
    const auto refused = [&](Properties properties, Where where = Where::here()) {
        const auto create = [&] {
            cl_int status = CL_SUCCESS;
            auto *list = properties.empty() ? nullptr : properties.data();
            expect(!gpu.amd.create(gpu.id(), list, &status), "no counter is made", where);
            return status;
        };
        return expect_refusal(CL_INVALID_VALUE, create, where);
    };
    const auto [sq, waves] = Simulated(gpu).sq(kWavesEvent);
    refused({});
    refused({kBlock, sq, CL_PERFCOUNTER_LAST, 1, 0});
    refused({kBlock, 0, kEvent, waves, 0});
    expect(contains(refused({kBlock, 9999, kEvent, waves, 0}), "9999"), "the block is named");
    expect(contains(refused({kBlock, sq, kEvent, 9999, 0}), "9999"), "the event is named");
    // Hardware, or a 32-bit field, would cut each of these down to the waves event.
    refused({kBlock, sq, kEvent, 512 + waves, 0});
    refused({kBlock, sq, kEvent, (1ull << 32) + waves, 0});
    refused({kBlock, (1ull << 32) + sq, kEvent, waves, 0});
    stderr_of([&] { expect(!gpu.amd.create(gpu.id(), nullptr, nullptr), "no counter is made"); });
}

void counters_unavailable(Gpu &gpu) {
    const Queue queue = gpu.queue();
    const auto [sq, waves] = Simulated(gpu).sq(kWavesEvent);
    Properties properties{kBlock, sq, kEvent, waves, 0};
    const std::string message = expect_refusal(CL_INVALID_OPERATION, [&] {
        cl_int status = CL_SUCCESS;
        const Counter counter(gpu.amd.create(gpu.id(), properties.data(), &status), gpu.amd.release);
        return counter ? gpu.begin(queue, {counter.get()}) : status;
    });
    expect(contains(message, "aqlprofile") || contains(message, gpu.arch()),
           "this names the library or the GPU: " + message);
    gpu.launch(queue, 1);
    ok(clFinish(queue.get()));
}

void info_from_creation(Gpu &gpu) {
    const auto [sq, waves] = Simulated(gpu).sq(kWavesEvent);
    Properties properties{kEvent, waves, kCounter, 3, kBlock, sq, 0};
    const Counter counter(gpu.amd.create(gpu.id(), properties.data(), nullptr), gpu.amd.release);
    expect(counter != nullptr, "a counter is made");
    expect_eq(gpu.info(counter, kBlock), sq, "the block index");
    expect_eq(gpu.info(counter, kCounter), 3, "the counter index");
    expect_eq(gpu.info(counter, kEvent), waves, "the event index");

    expect_eq(gpu.info(counter, CL_PERFCOUNTER_REFERENCE_COUNT), 1, "the reference count");
    ok(gpu.amd.retain(counter.get()));
    expect_eq(gpu.info(counter, CL_PERFCOUNTER_REFERENCE_COUNT), 2, "the reference count");
    ok(gpu.amd.release(counter.get()));
    expect_eq(gpu.info(counter, CL_PERFCOUNTER_REFERENCE_COUNT), 1, "the reference count");

    size_t size = 0;
    ok(gpu.amd.info(counter.get(), CL_PERFCOUNTER_REFERENCE_COUNT, 0, nullptr, &size));
    expect_eq(size, sizeof(cl_uint), "the size of the reference count");
    ok(gpu.amd.info(counter.get(), kBlock, 0, nullptr, &size));
    expect_eq(size, sizeof(cl_ulong), "the size of an index");

    cl_ulong value;
    expect_refusal(CL_INVALID_VALUE,
                   [&] { return gpu.amd.info(counter.get(), kBlock, 4, &value, nullptr); });
    expect_refusal(CL_INVALID_VALUE, [&] {
        return gpu.amd.info(counter.get(), CL_PERFCOUNTER_LAST, sizeof value, &value, nullptr);
    });
}

void bad_handles(Gpu &gpu) {
    const Queue queue = gpu.queue();
    const Selector waves = Simulated(gpu).sq(kWavesEvent);
    const Counter counter = gpu.counter(waves);
    const cl_perfcounter_amd released = gpu.counter(waves).get();
    for (cl_perfcounter_amd bad : {cl_perfcounter_amd{}, released}) {
        expect_refusal(CL_INVALID_OPERATION, [&] { return gpu.amd.retain(bad); });
        expect_refusal(CL_INVALID_OPERATION, [&] { return gpu.amd.release(bad); });
        expect_refusal(CL_INVALID_OPERATION,
                       [&] { return gpu.amd.info(bad, kBlock, 0, nullptr, nullptr); });
        expect_refusal(CL_INVALID_OPERATION, [&] { return gpu.begin(queue, {counter.get(), bad}); });
        expect_refusal(CL_INVALID_OPERATION, [&] { return gpu.end(queue, {bad}); });
    }
    expect_refusal(CL_INVALID_OPERATION, [&] { return gpu.begin(queue, {}); });
    const Queue none(nullptr, clReleaseCommandQueue);
    expect_refusal(CL_INVALID_COMMAND_QUEUE, [&] { return gpu.begin(none, {counter.get()}); });
    expect_refusal(CL_INVALID_DEVICE, [&] {
        Properties properties{kBlock, waves.block, kEvent, waves.event, 0};
        cl_int status = CL_SUCCESS;
        gpu.amd.create(nullptr, properties.data(), &status);
        return status;
    });
}

void old_look_up(Gpu &gpu) {
    const Extension old(clGetExtensionFunctionAddress);
    const Simulated simulated(gpu);
    const auto [sq, waves] = simulated.sq(kWavesEvent);
    Properties properties{kBlock, sq, kEvent, waves, 0};
    const Counter counter(old.create(gpu.id(), properties.data(), nullptr), old.release);
    gpu.measure(gpu.queue(), {counter.get()}, 5);
    expect_eq(gpu.data(counter), simulated.waves(5), "the wave count");
}

void two_gpus(Gpu &gpu) {
    const auto devices = gpu_devices();
    expect(devices.size() > 1, "there are two GPUs");
    const Gpu other(devices[devices[0] == gpu.id()]);
    const Queue queue = gpu.queue();
    const Counter here = gpu.counter(Simulated(gpu).sq(kWavesEvent));
    const Counter there = other.counter(Simulated(other).sq(kWavesEvent));
    expect_refusal(CL_INVALID_DEVICE, [&] { return gpu.begin(queue, {there.get()}); });

    ok(gpu.begin(queue, {here.get()}));
    gpu.launch(queue, 3);
    other.measure(other.queue(), {there.get()}, 50);
    ok(gpu.end(queue, {here.get()}));
    ok(clFinish(queue.get()));
    expect_eq(gpu.data(here), Simulated(gpu).waves(3), "this GPU's wave count");
    expect_eq(other.data(there), Simulated(other).waves(50), "the other GPU's wave count");
}

const Register object_tests[] = {
    Register({"CreateRefusesBadInput", "null list, unknown key, bad block or event",
              create_refuses_bad_input}),
    Register({"CountersUnavailable", "a refusal, never a crash or a zero", counters_unavailable,
              "no aqlprofile, or an unsupported GPU"}),
    Register({"InfoFromCreation", "reference count and indices before any Begin",
              info_from_creation}),
    Register({"BadHandles", "null and released handles are errors", bad_handles}),
    Register({"OldLookUp", "clGetExtensionFunctionAddress gives the same functions", old_look_up}),
    Register({"TwoGpus", "each GPU has its own counters and windows", two_gpus, "two GPUs"}),
};

}  // namespace
}  // namespace ocltst
