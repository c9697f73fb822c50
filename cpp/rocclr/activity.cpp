// Stands in for ROCclr's platform/activity.cpp: flattens its commands for the engine.
#include "platform/activity.hpp"

#include <wavemeter/activity.hpp>

#include <algorithm>
#include <cstdio>

#include "device/rocm/rocdevice.hpp"
#include "platform/command.hpp"
#include "platform/commandqueue.hpp"
#include "wavemeter_revision.hpp"

// clr's own file, if it was kept under this name, describes the commands that this one does not
// know. It also defines whatever else its header declares. The names that both define are changed.
#if __has_include("platform/activity.inc")
#define WAVEMETER_CLR_REPORTER
namespace amd::activity_prof {
extern decltype(report_activity) clr_slot;
}
#define report_activity clr_slot
#define CommitRecord ClrCommitRecord
#define IsEnabled ClrIsEnabled
#define ReportActivity ClrReportActivity
#define getOclCommandKindString ClrKindName
#include "platform/activity.inc"
#undef report_activity
#undef CommitRecord
#undef IsEnabled
#undef ReportActivity
#undef getOclCommandKindString
#endif

namespace amd::activity_prof {

namespace engine = wavemeter::activity;
namespace revision = wavemeter::rocclr::revision;

// ROCclr and HIP read and write these two directly.
decltype(report_activity) report_activity{nullptr};
#ifndef WAVEMETER_CLR_REPORTER
__thread activity_correlation_id_t correlation_id __attribute__((tls_model("initial-exec"))) = 0;
static_assert(revision::kListsKernels<AccumulateCommand>,
              "this clr needs its own activity.cpp too: restore it as platform/activity.inc");
#endif

static_assert(sizeof(activity_record_t) == sizeof(engine::Record));
static_assert(offsetof(activity_record_t, queue_id) == offsetof(engine::Record, queue_id));
static_assert(offsetof(activity_record_t, bytes) == offsetof(engine::Record, bytes));
static_assert(ACTIVITY_DOMAIN_HIP_OPS == engine::kDomain);
static_assert(OP_ID_NUMBER == static_cast<int>(engine::Op::Other));

namespace {

// HIP stores its tracer straight into `report_activity`, so one subscriber speaks for that slot.
int CallSlot(uint32_t domain, uint32_t op, void *data) {
    const auto tracer = report_activity.load(std::memory_order_acquire);
    return tracer ? tracer(static_cast<activity_domain_t>(domain), op, data) : -1;
}

bool SlotWants(OpId operation_id) {
    return operation_id < OP_ID_NUMBER && CallSlot(engine::kDomain, operation_id, nullptr) == 0;
}

std::atomic<bool> promises{false};

// The engine has no record for a failed command, or for a kind that it takes for no activity. A
// tracer that expects one gets a record without details.
void ReportBare(const engine::Command &flat, OpId op) {
    if (!SlotWants(op)) return;
    engine::Record record{engine::kDomain, flat.kind, static_cast<engine::Op>(op), 0,
                          flat.correlation_id, flat.begin_ns, flat.end_ns, flat.device_id,
                          flat.queue_id, {}};
    if (op == OP_ID_DISPATCH) record.kernel_name = engine::KindName(flat.kind);
    CallSlot(engine::kDomain, op, &record);
}

#ifdef WAVEMETER_CLR_REPORTER
// Takes a record from clr's own reporter. A graph's kernels go to every subscriber, and the rest to
// HIP's slot, since the engine has no such kinds.
int Relay(activity_domain_t domain, uint32_t op, void *data) {
    if (!data) return 0;
    const auto &record = *static_cast<const engine::Record *>(data);
    if (record.kind != CL_COMMAND_TASK || op != OP_ID_DISPATCH) {
        return SlotWants(static_cast<OpId>(op)) ? CallSlot(domain, op, data) : 0;
    }
    engine::Command task;
    task.kind = record.kind;
    task.correlation_id = record.correlation_id;
    task.device_id = record.device_id;
    task.queue_id = record.queue_id;
    const engine::TaskKernel kernel{record.kernel_name, record.begin_ns, record.end_ns};
    engine::ReportActivity(task, &kernel, 1);
    return 0;
}

void ReportUnknown(const Command &command, const engine::Command &) {
    [[maybe_unused]] static const bool relays = (clr_slot.store(Relay), true);
    ClrReportActivity(command);
}
#else
void ReportUnknown(const Command &command, const engine::Command &flat) {
    if (revision::IsEventMarker(flat.kind, command.profilingInfo())) {
        ReportBare(flat, OP_ID_BARRIER);
    } else if (promises.load(std::memory_order_relaxed)) {
        ReportBare(flat, OperationId(flat.kind));
    }
}
#endif

void SubscribeSlotOnce() {
    [[maybe_unused]] static const bool subscribed = engine::SetTracerCallback(CallSlot).ok();
}

// An OpenCL command lets go of its kernel and images before stock ROCclr reports it, and they may
// be gone by then. docs/embedding.md describes the edits that this macro vouches for.
bool CanReadResources() {
#ifndef WAVEMETER_ROCCLR_EDITED
    if (!IS_HIP) {
        [[maybe_unused]] static const int said = std::fputs(
            "wavemeter: records lack kernel names and image sizes, because this runtime was built "
            "without the edits of docs/embedding.md\n",
            stderr);
        return false;
    }
#endif
    return true;
}

uint64_t PixelBytes(Memory &memory) {
    const Image *image = CanReadResources() ? memory.asImage() : nullptr;
    return image ? image->getImageFormat().getElementSize() : 0;
}

// HIP relabels a copy that touches host memory, but the label may be left over from an earlier one.
cl_command_type KindOf(const CopyMemoryCommand &copy) {
    const auto on_device = [&](Memory &memory) {
        const auto *backing = memory.getDeviceMemory(copy.queue()->device(), false);
        return memory.asBuffer() && backing && !backing->isHostMemDirectAccess();
    };
    const bool relabelled =
        IS_HIP && copy.type() != CL_COMMAND_COPY_BUFFER && copy.type() != CL_COMMAND_COPY_BUFFER_RECT;
    if (!relabelled || !on_device(copy.source()) || !on_device(copy.destination())) {
        return copy.type();
    }
    return copy.size()[1] > 1 ? CL_COMMAND_COPY_BUFFER_RECT : CL_COMMAND_COPY_BUFFER;
}

void Describe(const Command &command, engine::Command &flat) {
    const auto copied = [&](const Coord3D &size, uint64_t element_bytes) {
        std::copy_n(size.c, 3, flat.region);
        flat.element_bytes = element_bytes;
    };
    const cl_command_type type = command.type();
    const bool is_image = type == CL_COMMAND_FILL_IMAGE ||
                          (type >= CL_COMMAND_READ_IMAGE && type <= CL_COMMAND_COPY_BUFFER_TO_IMAGE);
    const auto element_of = [&](Memory &memory) { return is_image ? PixelBytes(memory) : 1; };

    // Since HIP relabels copies, the type does not tell the class.
    if (auto *launch = dynamic_cast<const NDRangeKernelCommand *>(&command)) {
        if (CanReadResources()) flat.kernel_name = launch->kernel().name().c_str();
    } else if (auto *read = dynamic_cast<const ReadMemoryCommand *>(&command)) {
        copied(read->size(), element_of(read->source()));
    } else if (auto *write = dynamic_cast<const WriteMemoryCommand *>(&command)) {
        copied(write->size(), element_of(write->destination()));
    } else if (auto *copy = dynamic_cast<const CopyMemoryCommand *>(&command)) {
        flat.kind = KindOf(*copy);
        const bool from_buffer = type == CL_COMMAND_COPY_BUFFER_TO_IMAGE;
        copied(copy->size(), element_of(from_buffer ? copy->destination() : copy->source()));
    } else if (auto *fill = dynamic_cast<const FillMemoryCommand *>(&command)) {
        copied(fill->size(), element_of(fill->memory()));
    } else if (auto *svm_copy = dynamic_cast<const SvmCopyMemoryCommand *>(&command)) {
        copied(svm_copy->srcSize(), 1);
    } else if (auto *svm_fill = dynamic_cast<const SvmFillMemoryCommand *>(&command)) {
        copied(svm_fill->times(), svm_fill->patternSize());
    } else if (const uint64_t bytes = revision::BatchBytes(command)) {
        copied(bytes, 1);
    }
}

template <typename Task>
void ReportTask(const Task &task, engine::Command flat) {
    if constexpr (revision::kListsKernels<Task>) {
        const auto &times = task.getTimestamps();
        const revision::KernelRun graph{flat.begin_ns, flat.end_ns, flat.queue_id};
        auto next = times.begin();
        for (const auto &packet : task.getKernelNames()) {
            const char *name = revision::NameOf(packet);
            if (!name) continue;
            // A kernel that ROCclr did not time is reported with no times rather than dropped.
            revision::KernelRun run{0, 0, graph.queue_id};
            if (next != times.end()) run = revision::RunOf(*next++, graph);
            flat.queue_id = run.queue_id;
            const engine::TaskKernel kernel{name, run.begin_ns, run.end_ns};
            engine::ReportActivity(flat, &kernel, 1);
        }
    } else {
        ReportUnknown(task, flat);
    }
}

}  // namespace

bool IsEnabled(OpId operation_id) {
    using engine::Op;
    if (report_activity.load(std::memory_order_relaxed)) SubscribeSlotOnce();
    // ROCclr's header gives OpenCL's SVM copies no operation, yet they need times too.
    if (operation_id == OP_ID_NUMBER) return !IS_HIP && engine::IsEnabled(Op::Copy);
    if (operation_id != OP_ID_DISPATCH) return engine::IsEnabled(static_cast<Op>(operation_id));
    // ROCclr also asks about dispatches before it times or reports any other command. Answering
    // for every operation serves a subscriber that wants only copies; the engine filters later.
    return engine::IsEnabled(Op::Dispatch) || engine::IsEnabled(Op::Copy) ||
           engine::IsEnabled(Op::Barrier);
}

// Revisions that promise records call this as each command is made, if IsEnabled said yes.
void CommitRecord(OpId operation_id) {
    if (!SlotWants(operation_id)) return;
    promises.store(true, std::memory_order_relaxed);
    CallSlot(engine::kDomain, operation_id, revision::Promise());
}

void ReportActivity(const Command &command) {
    const engine::Op op = engine::OperationOf(command.type());
    if (!report_activity.load(std::memory_order_relaxed) && !engine::IsEnabled(op)) return;
    const auto &times = command.profilingInfo();
    engine::Command flat;
    flat.kind = command.type();
    flat.failed = command.status() < CL_COMPLETE;
    flat.correlation_id = times.correlation_id_;
    flat.begin_ns = times.start_;
    flat.end_ns = times.end_;
    flat.device_id = command.queue()->device().info().driverNodeId_;
    flat.queue_id = command.queue()->vdev()->index();
    if (flat.failed) {
        if (promises.load(std::memory_order_relaxed)) ReportBare(flat, OperationId(flat.kind));
    } else if (op == engine::Op::Other) {
        ReportUnknown(command, flat);
    } else if (flat.kind == CL_COMMAND_TASK) {
        ReportTask(static_cast<const AccumulateCommand &>(command), flat);
    } else {
        Describe(command, flat);
        engine::ReportActivity(flat);
    }
}

const char *getOclCommandKindString(cl_command_type kind) { return engine::KindName(kind); }

}  // namespace amd::activity_prof
