#include "opencl.hpp"

#include <array>

namespace ocltst {
namespace {

Extension extension_of(cl_device_id device) {
    cl_platform_id platform;
    ok(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, nullptr));
    return Extension(
        [&](const char *name) { return clGetExtensionFunctionAddressForPlatform(platform, name); });
}

std::string arch_of(cl_device_id device) {
    std::array<char, 256> text{};
    ok(clGetDeviceInfo(device, CL_DEVICE_NAME, text.size(), text.data(), nullptr));
    const std::string name = text.data();
    return name.substr(0, name.find(':'));
}

const cl_event *first_of(const WaitList &waits) { return waits.empty() ? nullptr : waits.data(); }

cl_int enqueue(clEnqueueBeginPerfCounterAMD_fn function, const Queue &queue, Counters &counters,
               const WaitList &waits, Event *event) {
    cl_event made = nullptr;
    const cl_int status = function(queue.get(), counters.size(), counters.data(), waits.size(),
                                   first_of(waits), event ? &made : nullptr);
    if (event) event->reset(made);
    return status;
}

}  // namespace

Extension::Extension(const std::function<void *(const char *)> &look_up) {
    const auto fetch = [&](auto &function, const char *name) {
        function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(look_up(name));
        expect(function != nullptr, std::string("the platform has ") + name);
    };
    fetch(create, "clCreatePerfCounterAMD");
    fetch(retain, "clRetainPerfCounterAMD");
    fetch(release, "clReleasePerfCounterAMD");
    fetch(begin, "clEnqueueBeginPerfCounterAMD");
    fetch(end, "clEnqueueEndPerfCounterAMD");
    fetch(info, "clGetPerfCounterInfoAMD");
    fetch(set_clock_mode, "clSetDeviceClockModeAMD");
}

Gate::Gate(cl_context context) : event_(clCreateUserEvent(context, nullptr), clReleaseEvent) {
    expect(event_ != nullptr, "a user event can be made");
}

Gate::~Gate() {
    if (closed_) clSetUserEventStatus(get(), CL_COMPLETE);
}

void Gate::open(cl_int status) {
    closed_ = false;
    ok(clSetUserEventStatus(get(), status));
}

Gpu::Gpu(cl_device_id device) : amd(extension_of(device)), device_(device), arch_(arch_of(device)) {
    cl_int status;
    context_.reset(clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status));
    ok(status);
    const char *source = "kernel void idle(void) {}";
    const Owned<cl_program> program(
        clCreateProgramWithSource(context(), 1, &source, nullptr, &status), clReleaseProgram);
    ok(status);
    ok(clBuildProgram(program.get(), 1, &device, "", nullptr, nullptr));
    kernel_.reset(clCreateKernel(program.get(), "idle", &status));
    ok(status);
}

bool Gpu::is_nvidia() const {
    cl_uint vendor = 0;
    ok(clGetDeviceInfo(device_, CL_DEVICE_VENDOR_ID, sizeof vendor, &vendor, nullptr));
    return vendor == 0x10DE;
}

Queue Gpu::queue(cl_command_queue_properties properties) const {
    cl_int status;
    Queue queue(clCreateCommandQueue(context(), device_, properties, &status),
                clReleaseCommandQueue);
    ok(status);
    return queue;
}

Counter Gpu::counter(Selector selector, Where where) const {
    cl_perfcounter_property properties[] = {CL_PERFCOUNTER_GPU_BLOCK_INDEX, selector.block,
                                            CL_PERFCOUNTER_GPU_EVENT_INDEX, selector.event,
                                            CL_PERFCOUNTER_NONE};
    cl_int status;
    Counter counter(amd.create(device_, properties, &status), amd.release);
    ok(status, where);
    return counter;
}

void Gpu::launch(const Queue &queue, size_t groups, const WaitList &waits) const {
    const size_t items = groups * kGroupSize;
    ok(clEnqueueNDRangeKernel(queue.get(), kernel_.get(), 1, nullptr, &items, &kGroupSize,
                              waits.size(), first_of(waits), nullptr));
}

cl_int Gpu::begin(const Queue &queue, Counters counters, const WaitList &waits,
                  Event *event) const {
    return enqueue(amd.begin, queue, counters, waits, event);
}

cl_int Gpu::end(const Queue &queue, Counters counters, const WaitList &waits, Event *event) const {
    return enqueue(amd.end, queue, counters, waits, event);
}

void Gpu::measure(const Queue &queue, const Counters &counters, size_t groups, Where where) const {
    ok(begin(queue, counters), where);
    launch(queue, groups);
    ok(end(queue, counters), where);
    ok(clFinish(queue.get()), where);
}

cl_int Gpu::data_status(const Counter &counter) const {
    cl_ulong value;
    return amd.info(counter.get(), CL_PERFCOUNTER_DATA, sizeof value, &value, nullptr);
}

cl_ulong Gpu::info(const Counter &counter, cl_perfcounter_info name, Where where) const {
    cl_ulong value = 0;
    ok(amd.info(counter.get(), name, sizeof value, &value, nullptr), where);
    return value;
}

std::vector<cl_device_id> gpu_devices() {
    cl_uint count = 0;
    clGetPlatformIDs(0, nullptr, &count);
    std::vector<cl_platform_id> platforms(count);
    if (count != 0) ok(clGetPlatformIDs(count, platforms.data(), nullptr));

    std::vector<cl_device_id> devices;
    for (cl_platform_id platform : platforms) {
        if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 0, nullptr, &count) != CL_SUCCESS) continue;
        devices.resize(devices.size() + count);
        ok(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, count,
                          devices.data() + devices.size() - count, nullptr));
    }
    return devices;
}

Counters handles(const std::vector<Counter> &counters) {
    Counters handles;
    for (const Counter &counter : counters) handles.push_back(counter.get());
    return handles;
}

cl_int status_of(const Event &event) {
    cl_int status;
    ok(clGetEventInfo(event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status,
                      nullptr));
    return status;
}

cl_int wait_for(const Event &event) {
    cl_event handle = event.get();
    clWaitForEvents(1, &handle);
    return status_of(event);
}

}  // namespace ocltst
