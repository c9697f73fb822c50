// The smallest embedding: one subscriber and one reported command. It needs no GPU.
#include <wavemeter/activity.hpp>
#include <wavemeter/perfcounter.hpp>

#include <cinttypes>
#include <cstdio>

using namespace wavemeter;

static int Print(uint32_t, uint32_t, void *data) {
    if (const auto *record = static_cast<const activity::Record *>(data)) {
        std::printf("%s of %" PRIu64 " bytes in call %" PRIu64 "\n",
                    activity::KindName(record->kind), record->bytes, record->correlation_id);
    }
    return 0;
}

int main() {
    activity::Subscription subscription;
    if (!activity::Subscription::Create(Print, subscription).ok()) return 1;

    const activity::CorrelationScope call(7);
    if (activity::IsEnabled(activity::Op::Copy)) {
        activity::Command copy;
        copy.kind = 0x11F3;  // CL_COMMAND_READ_BUFFER
        copy.correlation_id = activity::correlation_id;
        copy.region[0] = 4096;
        copy.element_bytes = 1;
        activity::ReportActivity(copy);
    }

    // Failures are values. This one is because the program has not started ROCr.
    Device device;
    const Result result = Device::Open(0, nullptr, device);
    std::printf("status %d: %s\n", result.code(), result.message().c_str());
    return 0;
}
