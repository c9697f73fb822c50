// The adapter at work in the model of ROCclr, through the functions that programs and tracers call.
#include "../runtime.hpp"
#include "model.hpp"

namespace toy {
namespace {

// The adapter never closes a GPU, so ROCr stays up until the process ends.
amd::roc::Device &TheDevice(size_t rings) {
    static auto *device = new amd::roc::Device;
    if (!device->gpu) device->gpu = new Gpu;
    while (device->rings.size() < rings) device->rings.push_back(new Ring(*device->gpu));
    return *device;
}

cl_device_id HandleOf(amd::Device &device) { return reinterpret_cast<cl_device_id>(&device); }

cl_perfcounter_amd NewWaveCounter(amd::Device &device) {
    cl_perfcounter_property properties[] = {CL_PERFCOUNTER_GPU_BLOCK_INDEX, kSq,
                                            CL_PERFCOUNTER_GPU_EVENT_INDEX, kWavesEvent,
                                            CL_PERFCOUNTER_GPU_COUNTER_INDEX, 0, 0};
    cl_int status = -1;
    const cl_perfcounter_amd counter = clCreatePerfCounterAMD(HandleOf(device), properties, &status);
    ok(status);
    return counter;
}

cl_int Read(cl_perfcounter_amd counter, cl_ulong &value) {
    return clGetPerfCounterInfoAMD(counter, CL_PERFCOUNTER_DATA, sizeof value, &value, nullptr);
}

// A command queue with a counter of waves.
struct Client {
    explicit Client(size_t rings = 1) : device(TheDevice(rings)) {}
    ~Client() {
        if (counter) clReleasePerfCounterAMD(counter);
        if (queue) queue->release();
    }

    cl_command_queue handle() const { return reinterpret_cast<cl_command_queue>(queue); }
    cl_int Begin(cl_event *wait = nullptr, cl_event *event = nullptr) {
        if (!counter) counter = NewWaveCounter(device);
        return clEnqueueBeginPerfCounterAMD(handle(), 1, &counter, wait != nullptr, wait, event);
    }
    cl_int End() { return clEnqueueEndPerfCounterAMD(handle(), 1, &counter, 0, nullptr, nullptr); }

    void Run(amd::Command *command, cl_int failure = 0) {
        failure ? command->setStatus(failure) : command->enqueue();
        command->release();
        queue->finish();
    }
    void Launch(uint32_t groups) { Run(new amd::NDRangeKernelCommand(*queue, "idle", groups)); }

    cl_ulong Waves() {
        queue->finish();
        cl_ulong value = 0;
        ok(Read(counter, value));
        return value;
    }
    cl_ulong Measure(uint32_t groups) {
        ok(Begin());
        Launch(groups);
        ok(End());
        return Waves();
    }

    amd::roc::Device &device;
    amd::HostQueue *queue = new amd::HostQueue(device);
    cl_perfcounter_amd counter = nullptr;
};

// In the model of 2026, each command takes the next hardware queue.
const Case windows("windows", [] {
    for (size_t rings : {1, 2, 3}) {
        Client mine(rings), other(rings);
        mine.Launch(500);
        ok(mine.Begin());
        for (uint32_t groups : {1, 20, 300}) {
            mine.Launch(groups);
            other.Launch(4000);
        }
        ok(mine.End());
        mine.Launch(500);
        expect_eq(mine.Waves(), 321, "the waves over " + std::to_string(rings) + " rings");
        expect_eq(other.Measure(9), 9, "the other queue's waves");
    }
});

const Case orphans("orphans", [] {
    Client survivor;
    {
        Client leaver;
        ok(leaver.Begin());
        expect_eq(leaver.queue->referenceCount(), 2, "the references while a window is open");
        ok(clReleasePerfCounterAMD(std::exchange(leaver.counter, nullptr)));
        expect_eq(leaver.queue->referenceCount(), 1, "the references once its counter is gone");
        ok(leaver.Begin());
        leaver.Launch(5);
        std::exchange(leaver.queue, nullptr)->release();
        expect_eq(survivor.Measure(3), 3, "the waves after a queue left its window open");
    }

    auto *failed = new amd::Marker(*survivor.queue, true);
    failed->setStatus(CL_OUT_OF_RESOURCES);
    cl_event wait = as_cl(failed), event = nullptr;
    ok(survivor.Begin(&wait, &event));
    auto *begin = reinterpret_cast<amd::Command *>(event);
    expect_eq(begin->status(), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, "Begin's status");
    begin->release();
    failed->release();
    expect_eq(survivor.Measure(8), 8, "the waves after a failed Begin");
});

const Case refusals("refusals", [] {
    Client client;
    client.counter = NewWaveCounter(client.device);
    cl_ulong value;
    expect_refusal(CL_INVALID_OPERATION, [&] { return client.End(); });
    expect_refusal(CL_PROFILING_INFO_NOT_AVAILABLE, [&] { return Read(client.counter, value); });
    expect(stderr_of([&] { Read(client.counter, value); }).empty(), "polling is explained once");
    expect_refusal(CL_INVALID_COMMAND_QUEUE, [&] {
        return clEnqueueBeginPerfCounterAMD(nullptr, 1, &client.counter, 0, nullptr, nullptr);
    });
    expect_refusal(CL_INVALID_EVENT_WAIT_LIST, [&] {
        return clEnqueueEndPerfCounterAMD(client.handle(), 1, &client.counter, 1, nullptr, nullptr);
    });
    ok(clRetainPerfCounterAMD(client.counter));
    ok(clReleasePerfCounterAMD(client.counter));

    cl_set_device_clock_mode_output_amd ratios{};
    const cl_set_device_clock_mode_input_amd query{CL_DEVICE_CLOCK_MODE_QUERY_AMD};
    expect_refusal(CL_INVALID_DEVICE, [&] { return clSetDeviceClockModeAMD(nullptr, query, &ratios); });
    ok(clSetDeviceClockModeAMD(HandleOf(client.device), query, &ratios));
    expect_eq(ratios.engine_clock_ratio_to_peak, 0.75, "the engine's clock");
});

// A tracer that writes down each record as a line, and counts promises as roctracer does.
struct Tracer {
    static inline std::string lines;
    static inline unsigned wanted = 0b111;
    static inline int awaited = 0;

    static int Call(uint32_t, uint32_t op, void *data) {
        if (!data) return wanted >> op & 1 ? 0 : -1;
        if (data == reinterpret_cast<void *>(1)) return ++awaited, 0;
        const auto &record = *static_cast<const activity::Record *>(data);
        const bool is_launch = record.op == activity::Op::Dispatch;
        std::ostringstream line;
        line << amd::activity_prof::getOclCommandKindString(record.kind) << ' '
             << (is_launch ? record.kernel_name : std::to_string(record.bytes)) << ' '
             << record.begin_ns << '-' << record.end_ns << " q" << record.queue_id << '\n';
        lines += line.str();
        --awaited;
        return 0;
    }

    static void Expect(const std::string &expected, Where where = Where::here()) {
        expect_eq(std::exchange(lines, {}), expected, "the trace", where);
    }

    // As HIP does it.
    static void TakeSlot() {
        amd::IS_HIP = true;
        amd::activity_prof::report_activity = [](activity_domain_t domain, uint32_t op, void *data) {
            return Call(domain, op, data);
        };
    }
};

const Case opencl_records("opencl-records", [] {
    Client client;
    amd::HostQueue &queue = *client.queue;
    hipRegisterTracerCallback(Tracer::Call);
    client.Launch(1);
    client.Run(new amd::ReadMemoryCommand(queue, CL_COMMAND_READ_IMAGE, {8, 4, 1}, {16}));
    client.Run(new amd::SvmFillMemoryCommand(queue, CL_COMMAND_SVM_MEMFILL, {100, 4}));
    client.Run(new amd::WriteMemoryCommand(queue, CL_COMMAND_WRITE_BUFFER, 1), CL_OUT_OF_RESOURCES);
    Tracer::Expect("KernelExecution idle 100-250 q7\n"
                   "ReadImage 512 100-250 q7\n"
                   "SvmMemFill 400 100-250 q7\n");

    Tracer::wanted = 0b010;
    client.Launch(1);
    client.Run(new amd::FillMemoryCommand(queue, CL_COMMAND_FILL_BUFFER, 64));
    hipRegisterTracerCallback(nullptr);
    client.Run(new amd::FillMemoryCommand(queue, CL_COMMAND_FILL_BUFFER, 64));
    Tracer::Expect("FillBuffer 64 100-250 q7\n");
});

const Case hip_records("hip-records", [] {
    Client client;
    amd::HostQueue &queue = *client.queue;
    Tracer::TakeSlot();
    const amd::Memory on_host{0, true};
    client.Run(new amd::CopyMemoryCommand(queue, CL_COMMAND_WRITE_BUFFER, 32, on_host));
    client.Run(new amd::CopyMemoryCommand(queue, CL_COMMAND_WRITE_BUFFER, 32));
    Tracer::Expect("CopyHostToDevice 32 100-250 q7\nCopyDeviceToDevice 32 100-250 q7\n");

    client.Run(new amd::Marker(queue, false));
    client.Run(new amd::EventMarker(queue));
    Tracer::Expect(CLR_DATE >= 202600 ? "InternalMarker 0 100-250 q7\n" : "");
});

const Case graphs("graphs", [] {
    Client client;
    Tracer::TakeSlot();
    // Too long for a string's own storage, so that a pointer into a temporary reads freed memory.
    const std::string a(40, 'a'), b = "b", c = "c";
    auto *graph = new amd::AccumulateCommand(*client.queue);
#if CLR_DATE >= 202608
    graph->packets = {{a.c_str(), 110, 120, 7}, {nullptr, 120, 130, 9}, {b.c_str(), 130, 150, 9}};
    const std::string rest = "Task 0 120-130 q9\nTask b 130-150 q9\n";
#elif CLR_DATE >= 202607
    graph->names = {nullptr, a.c_str(), nullptr, b.c_str(), c.c_str()};
    graph->times = {{110, 120, graph->kInvalidQueueIndex}, {130, 150, 9}};
    const std::string rest = "Task b 130-150 q9\nTask c 0-0 q7\n";
#elif CLR_DATE >= 202600
    graph->names = {nullptr, &a, nullptr, &b, &c};
    graph->times = {{110, 120}, {130, 150}};
    const std::string rest = "Task b 130-150 q7\nTask c 0-0 q7\n";
#else
    graph->names = {a, b, c};
    graph->times = {{11, 12}, {13, 15}};
    const std::string rest = "Task b 130-150 q7\nTask c 0-0 q7\n";
#endif
    client.Run(graph);
    Tracer::Expect("Task " + a + " 110-120 q7\n" + rest);
});

#if CLR_DATE >= 202608
const Case later_additions("later-additions", [] {
    Client client;
    Tracer::TakeSlot();
    client.Run(new amd::ReadMemoryCommand(*client.queue, MODEL_COMMAND_NEW_COPY, 48));
    Tracer::Expect("Unknown command kind 48 100-250 q7\n");
    expect_eq(Tracer::awaited, 0, "the promises left open");
    expect_eq(amd::activity_prof::later_addition.load(), 1, "the calls of clr's own reporter");
});
#endif

#if CLR_DATE >= 202600
const Case promises("promises", [] {
    Client client;
    amd::HostQueue &queue = *client.queue;
    Tracer::TakeSlot();
    auto *batch = new amd::BatchCopyMemoryCommand(queue, {{5}, {60}});
    expect_eq(Tracer::awaited, 1, "the records promised");
    client.Run(batch);
    client.Run(new amd::Command(queue, ROCCLR_COMMAND_STREAM_WAIT_VALUE));
    client.Run(new amd::ReadMemoryCommand(queue, CL_COMMAND_READ_BUFFER, 8), CL_OUT_OF_RESOURCES);
    Tracer::wanted = 0b010;
    client.Launch(1);
    Tracer::Expect("BatchCopyBuffer 65 100-250 q7\n"
                   "StreamWait StreamWait 100-250 q7\n"
                   "CopyDeviceToHost 0 100-250 q7\n");
    expect_eq(Tracer::awaited, 0, "the promises left open");
});
#endif

const Case unedited("unedited", [] {
    Client client;
    hipRegisterTracerCallback(Tracer::Call);
    const auto said = stderr_of([&] {
        expect_eq(client.Measure(6), 6, "the waves");
        expect_eq(client.Measure(7), 7, "the waves");
    });
    expect_eq(said.size(), 2, "the number of warnings");
    expect(contains(said[0], "may be counted") && contains(said[1], "lack kernel names"),
           "each missing edit is named once");
    expect(!contains(Tracer::lines, "released"), "a released kernel is not read");
});

}  // namespace
}  // namespace toy
