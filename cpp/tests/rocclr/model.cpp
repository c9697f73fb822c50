#include "model.hpp"

#include "../runtime.hpp"
#include "wavemeter_rocclr.hpp"

namespace amd {

Thread *Thread::current() {
    static thread_local Thread thread;
    return &thread;
}

OpId activity_prof::OperationId(cl_command_type type) {
    switch (type) {
        case CL_COMMAND_NDRANGE_KERNEL:
        case CL_COMMAND_TASK: return OP_ID_DISPATCH;
        case CL_COMMAND_MARKER: return OP_ID_BARRIER;
#if CLR_DATE >= 202600
        case ROCCLR_COMMAND_STREAM_WAIT_VALUE: return OP_ID_DISPATCH;
        case MODEL_COMMAND_NEW_COPY:
        case ROCCLR_COMMAND_BATCH_COPY_BUFFER: return OP_ID_COPY;
#endif
    }
    const bool copies = type >= CL_COMMAND_READ_BUFFER && type <= CL_COMMAND_COPY_BUFFER_TO_IMAGE;
    return copies || type == CL_COMMAND_FILL_BUFFER ? OP_ID_COPY : OP_ID_NUMBER;
}

namespace roc {
namespace {

void Write(hsa_queue_t *queue, const void *packet) {
    wavemeter::Packets packets;
    std::memcpy(&packets.slots[packets.count++], packet, sizeof(wavemeter::Packet));
    wavemeter::WritePackets(queue, packets);
}

}  // namespace

hsa_agent_t Device::getBackendDevice() const { return gpu->agent; }

VirtualGPU::VirtualGPU(Device &device) : device_(device) {
    hsa_signal_create(0, 0, nullptr, &done_);
}

VirtualGPU::~VirtualGPU() { hsa_signal_destroy(done_); }

void VirtualGPU::profilingBegin(Command &) {
    if (!queue_) queue_ = device_.rings[device_.taken++ % device_.rings.size()]->queue;
}

void VirtualGPU::releaseGpuMemoryFence(bool) {
    if (!std::exchange(pending_, false)) return;
    hsa_barrier_and_packet_t barrier{};
    barrier.header = HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER;
    barrier.completion_signal = done_;
    hsa_signal_store_relaxed(done_, 1);
    Write(queue_, &barrier);
    while (hsa_signal_wait_scacquire(done_, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX,
                                     HSA_WAIT_STATE_BLOCKED) != 0) {
    }
}

void VirtualGPU::Dispatch(uint32_t groups) {
    const wavemeter::Packet packet = device_.gpu->Dispatch(groups, {});
#ifdef WAVEMETER_ROCCLR_EDITED
    const wavemeter::rocclr::DispatchScope scope(*this);
#endif
    Write(queue_, &packet);
    pending_ = true;
}

#if CLR_DATE >= 202600
void VirtualGPU::ReleaseHwQueue() {
    toy::expect(!pending_, "nothing is in flight when a hardware queue is given back");
    queue_ = nullptr;
}

#define MODEL_DEFINE(PREFIX, NAME) decltype(PREFIX##NAME) *const Hsa::NAME = PREFIX##NAME;
MODEL_ROCR_FUNCTIONS(MODEL_DEFINE)
#endif

}  // namespace roc

void HostQueue::finish() {
    gpu.releaseGpuMemoryFence();
    for (Command *command : std::exchange(submitted, {})) {
        command->setStatus(CL_COMPLETE);
        command->release();
    }
}

Command::Command(HostQueue &queue, cl_command_type type, const EventWaitList &waits)
    : queue_(&queue), type_(type), waits_(waits) {
    const OpId operation = activity_prof::OperationId(type);
    profiling_ = {activity_prof::IsEnabled(operation), activity_prof::correlation_id};
#if CLR_DATE >= 202600
    if (profiling_.enabled_) activity_prof::CommitRecord(operation);
#endif
}

void Command::enqueue() {
    for (Command *earlier : waits_) {
        earlier->queue()->finish();
        if (earlier->status() < 0) return setStatus(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    }
    retain();
    submit(*queue_->vdev());
    queue_->submitted.push_back(this);
#if CLR_DATE >= 202600
    queue_->gpu.ReleaseHwQueue();
#endif
}

void Command::setStatus(cl_int status) {
    if (status_ <= CL_COMPLETE) return;
    status_ = status;
#ifndef WAVEMETER_ROCCLR_EDITED
    if (!IS_HIP) releaseResources();
#endif
    const bool reports = CLR_DATE >= 202600 || activity_prof::IsEnabled(OP_ID_DISPATCH);
    if (profiling_.enabled_ && reports) activity_prof::ReportActivity(*this);
    releaseResources();
}

void NDRangeKernelCommand::submit(device::VirtualDevice &) {
    roc::VirtualGPU &gpu = queue()->gpu;
    gpu.profilingBegin(*this);
    gpu.Dispatch(groups_);
    gpu.releaseGpuMemoryFence();
}

cl_int clSetEventWaitList(Command::EventWaitList &list, const HostQueue &, cl_uint count,
                          const cl_event *events) {
    if ((count == 0) != (events == nullptr)) return CL_INVALID_EVENT_WAIT_LIST;
    for (cl_uint i = 0; i < count; ++i) list.push_back(reinterpret_cast<Command *>(events[i]));
    return CL_SUCCESS;
}

}  // namespace amd
