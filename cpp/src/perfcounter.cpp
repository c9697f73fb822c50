#include <wavemeter/perfcounter.hpp>

#include "bridge.hpp"

// Tells an attached libwavemeter.so that this library serves the counter functions itself.
extern "C" __attribute__((visibility("default"))) void wavemeter_embedded() {}

namespace wavemeter {
namespace {

// The numbers of wavemeter/cl_amd.h, which would need OpenCL's headers.
constexpr uint32_t kData = 2;
constexpr uint64_t kBlockIndex = 3;
constexpr uint64_t kEventIndex = 5;

Result Missing(const char *what) {
    constexpr int32_t kInvalidOperation = -59;
    return {kInvalidOperation, std::string("the ") + what + " is not open, or was moved from"};
}

}  // namespace

void bridge::Deleter::operator()(Device *device) const noexcept {
    rust::Box<Device>::from_raw(device);
}

void bridge::Deleter::operator()(Profile *profile) const noexcept {
    rust::Box<Profile>::from_raw(profile);
}

Step::~Step() {
    if (*this) bridge::cancel(ticket_);
}

bool Step::MustWait() const noexcept { return bridge::must_wait(ticket_); }

void Step::WaitTurn() const noexcept { bridge::wait_turn(ticket_); }

Result Step::Submit(Place place, Packets &packets) noexcept {
    return ToResult(bridge::submit(ticket_, place, packets));
}

Result Device::Open(uint64_t agent, std::unique_ptr<Memory> memory, Device &device) noexcept {
    bridge::Device *opened = nullptr;
    auto wrapped = std::make_unique<bridge::RuntimeMemory>(std::move(memory));
    const auto outcome = bridge::open_device(agent, std::move(wrapped), &opened);
    device.device_.reset(opened);
    return ToResult(outcome);
}

std::string_view Device::BeforeDispatch(Place place, Packets &packets) const noexcept {
    packets.count = 0;
    if (!device_) return {};
    const rust::Str warning = device_->before_dispatch(place, packets);
    return {warning.data(), warning.size()};
}

void Device::Moved(Place to) const noexcept {
    if (device_) device_->moved(to);
}

Step Device::EndAbandoned() const noexcept {
    Step step;
    if (device_) device_->end_abandoned(step.ticket_);
    return step;
}

Step Device::EndOnQueue(size_t command_queue) const noexcept {
    Step step;
    if (device_) device_->end_on_queue(command_queue, step.ticket_);
    return step;
}

std::string Device::PowerWarning() const noexcept {
    return device_ ? std::string(device_->power_warning()) : std::string();
}

PerfCounter::PerfCounter(const PerfCounter &other) noexcept : handle_(other.handle_) {
    if (handle_ != 0) bridge::retain(handle_);
}

PerfCounter::~PerfCounter() {
    if (handle_ != 0) bridge::release(handle_);
}

Result PerfCounter::Create(const Device &device, uint64_t block, uint64_t event,
                           PerfCounter &counter) noexcept {
    const uint64_t properties[] = {kBlockIndex, block, kEventIndex, event, 0};
    return Create(device, properties, counter);
}

Result PerfCounter::Create(const Device &device, const uint64_t *properties,
                           PerfCounter &counter) noexcept {
    counter = {};
    if (!device.device_) return Missing("device");
    return ToResult(device.device_->create_counter(properties, counter.handle_));
}

Result PerfCounter::Value(uint64_t &value) const noexcept {
    return GetInfo(handle_, kData, sizeof value, &value, nullptr);
}

Result PerfCounter::Retain(Handle handle) noexcept { return ToResult(bridge::retain(handle)); }

Result PerfCounter::Release(Handle handle) noexcept { return ToResult(bridge::release(handle)); }

Result PerfCounter::GetInfo(Handle handle, uint32_t name, size_t size, void *value,
                            size_t *size_ret) noexcept {
    return ToResult(bridge::info(handle, name, size, static_cast<uint8_t *>(value), size_ret));
}

PerfCounterProfile::PerfCounterProfile() noexcept : profile_(bridge::new_profile().into_raw()) {}

Result PerfCounterProfile::Add(PerfCounter::Handle handle) noexcept {
    return profile_ ? ToResult(profile_->add(handle)) : Missing("profile");
}

void PerfCounterProfile::Clear() noexcept {
    if (profile_) profile_->clear();
}

Result PerfCounterProfile::Begin(const Device &device, size_t command_queue, Step &step) noexcept {
    if (!profile_ || !device.device_) return Missing(profile_ ? "device" : "profile");
    return ToResult(device.device_->begin(command_queue, *profile_, step.ticket_));
}

Result PerfCounterProfile::End(const Device &device, size_t command_queue, Step &step) noexcept {
    if (!profile_ || !device.device_) return Missing(profile_ ? "device" : "profile");
    return ToResult(device.device_->end(command_queue, *profile_, step.ticket_));
}

Result SetClockMode(uint64_t agent, uint32_t mode, ClockRatios &ratios) noexcept {
    return ToResult(bridge::set_clock_mode(agent, mode, ratios));
}

}  // namespace wavemeter
