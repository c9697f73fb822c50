// The model's own platform/activity.cpp. It defines the same names as the adapter, as clr's does.
#include "platform/activity.hpp"

namespace amd::activity_prof {

decltype(report_activity) report_activity{nullptr};
__thread activity_correlation_id_t correlation_id __attribute__((tls_model("initial-exec"))) = 0;
std::atomic<int> later_addition{0};

bool IsEnabled(OpId) { return false; }
void CommitRecord(OpId) {}
const char *getOclCommandKindString(cl_command_type) { return "the model's name"; }

void ReportActivity(const Command &command) {
    ++later_addition;
    const auto &info = command.profilingInfo();
    const auto send = [&](OpId op, uint64_t begin, uint64_t end, uint64_t queue, size_t payload) {
        activity_record_t record{2, command.type(), op, info.correlation_id_, begin, end, 1, queue, payload};
        report_activity.load()(ACTIVITY_DOMAIN_HIP_OPS, op, &record);
    };
    const OpId op = info.marker_ts_ ? OP_ID_BARRIER : OperationId(command.type());
    if (auto *graph = dynamic_cast<const AccumulateCommand *>(&command)) {
        for (const auto &[name, start, end, queue] : graph->packets) {
            send(name ? op : OP_ID_BARRIER, start, end, queue, reinterpret_cast<size_t>(name));
        }
    } else if (auto *read = dynamic_cast<const ReadMemoryCommand *>(&command)) {
        send(op, info.start_, info.end_, 7, read->size()[0]);
    } else if (op != OP_ID_NUMBER) {
        const char *name = op == OP_ID_DISPATCH ? "StreamWait" : nullptr;
        send(op, info.start_, info.end_, 7, reinterpret_cast<size_t>(name));
    }
}

}  // namespace amd::activity_prof
