// A model of ROCclr: our own declarations of the names that the adapter uses, over real ROCr.
// Every ROCclr header that the adapter includes leads here. CLR_DATE is the year and month of the
// shape, such as 202607.
#pragma once

#include <CL/cl.h>
#include <hsa/hsa_ext_amd.h>
#include <wavemeter/cl_amd.h>

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

namespace toy {
class Gpu;
class Ring;
}  // namespace toy

enum OpId { OP_ID_DISPATCH, OP_ID_COPY, OP_ID_BARRIER, OP_ID_NUMBER };
enum activity_domain_t { ACTIVITY_DOMAIN_HIP_OPS = 2 };
using activity_correlation_id_t = uint64_t;
struct activity_record_t {
    uint32_t domain, kind, op;
    uint64_t correlation_id, begin_ns, end_ns;
    int device_id;
    uint64_t queue_id;
    size_t bytes;
};
struct hsa_ext_amd_aql_pm4_packet_t;

#if CLR_DATE >= 202600
#define ROCCLR_COMMAND_STREAM_WAIT_VALUE 0x4501
#define ROCCLR_COMMAND_BATCH_COPY_BUFFER 0x4504
// A copy that the engine does not know.
#define MODEL_COMMAND_NEW_COPY 0x45ff
#else
#define VDI_CHECK_THREAD(thread) (thread != nullptr)
#endif

namespace amd {

class Command;
class HostQueue;
inline bool IS_HIP = false;

struct Thread {
    static Thread *current();
};

class Counted {
public:
    virtual ~Counted() = default;
    void retain() { ++references_; }
    void release() {
        if (--references_ == 0) delete this;
    }
    unsigned referenceCount() const { return references_; }

private:
    std::atomic<unsigned> references_{1};
};

struct Device {
    struct Info {
        uint32_t driverNodeId_ = 1;
    };
    Info info() const { return {}; }
    bool isOnline() const { return online; }
    bool online = true;
};

namespace device {
struct VirtualDevice {
    uint32_t index() const { return 7; }
};
}  // namespace device

namespace activity_prof {
extern std::atomic<int (*)(activity_domain_t, uint32_t, void *)> report_activity;
extern __thread activity_correlation_id_t correlation_id __attribute__((tls_model("initial-exec")));
OpId OperationId(cl_command_type type);
bool IsEnabled(OpId operation);
void ReportActivity(const Command &command);
const char *getOclCommandKindString(cl_command_type kind);
#if CLR_DATE >= 202600
void CommitRecord(OpId operation);
#endif
#if CLR_DATE >= 202608
// Stands for whatever a later header declares, and only clr's own file defines.
extern std::atomic<int> later_addition;
#endif
}  // namespace activity_prof

namespace roc {

struct Timestamp {
    static double getGpuTicksToTime() { return 10; }
};

struct Device : amd::Device {
    hsa_agent_t getBackendDevice() const;
    const toy::Gpu *gpu;
    // Command queues take these in turn.
    std::vector<toy::Ring *> rings;
    size_t taken = 0;
};

class VirtualGPU : public device::VirtualDevice {
public:
    explicit VirtualGPU(Device &device);
    ~VirtualGPU();

    Device &dev() const { return device_; }
    hsa_queue_t *gpu_queue() const { return queue_; }
    std::recursive_mutex &execution() { return execution_; }
    const VirtualGPU &Barriers() const { return *this; }
    bool IsExternalSignalListEmpty() const { return true; }
    void hasPendingDispatch() { pending_ = true; }
    // Puts a barrier behind what is pending, and waits for it.
    void releaseGpuMemoryFence(bool = false);
    void profilingBegin(Command &);
#if CLR_DATE >= 202600
    void profilingEnd(bool = false) {}
    // Gives the hardware queue back, whatever was written behind ROCclr's last barrier.
    void ReleaseHwQueue();
#else
    void profilingEnd(Command &) {}
#endif

    // Has the first of the two edits, if WAVEMETER_ROCCLR_EDITED says so.
    void Dispatch(uint32_t groups);

private:
    Device &device_;
    hsa_queue_t *queue_ = nullptr;
    hsa_signal_t done_{};
    std::recursive_mutex execution_;
    bool pending_ = false;
};

// The adapter defines the functions of these two, so that ROCclr's own counter command links.
class PerfCounterProfile {
public:
    virtual ~PerfCounterProfile();
    bool initialize();
    hsa_ext_amd_aql_pm4_packet_t *createStartPacket();
    hsa_ext_amd_aql_pm4_packet_t *createStopPacket();
};

struct PerfCounter {
    enum { ROC_UNSUPPORTED };
    PerfCounter(const Device &device, uint32_t block, uint32_t counter, uint32_t event);
    virtual ~PerfCounter();
    uint64_t getInfo(uint64_t name) const;
    void setProfile(PerfCounterProfile *profile);

    const Device &roc_device_;
    int info_, event_;
    PerfCounterProfile *profileRef_;
    uint32_t gfxVersion_;
};

}  // namespace roc

class HostQueue : public Counted {
public:
    explicit HostQueue(roc::Device &device) : gpu(device) {}
    ~HostQueue() override { finish(); }
    HostQueue *asHostQueue() { return this; }
    Device &device() const { return gpu.dev(); }
    device::VirtualDevice *vdev() const { return &gpu; }
    // Waits for the GPU, and completes the commands that were submitted.
    void finish();

    mutable roc::VirtualGPU gpu;
    std::vector<Command *> submitted;
};

// Commands are submitted by the thread that enqueues them, as under direct dispatch.
class Command : public Counted {
public:
    using EventWaitList = std::vector<Command *>;
    struct ProfilingInfo {
        bool enabled_;
        uint64_t correlation_id_, start_ = 100, end_ = 250;
        bool marker_ts_ = false;
    };

    Command(HostQueue &queue, cl_command_type type, const EventWaitList &waits = {});
    virtual void submit(device::VirtualDevice &) {}
    virtual void releaseResources() { waits_.clear(); }
    void enqueue();
    // Has the second edit.
    void setStatus(cl_int status);

    Command &event() { return *this; }
    HostQueue *queue() const { return queue_; }
    cl_command_type type() const { return type_; }
    cl_int status() const { return status_; }
    const ProfilingInfo &profilingInfo() const { return profiling_; }

protected:
    HostQueue *queue_;
    cl_command_type type_;
    EventWaitList waits_;
    cl_int status_ = CL_QUEUED;
    ProfilingInfo profiling_;
};

struct Marker : Command {
    Marker(HostQueue &queue, bool visible) : Command(queue, visible ? CL_COMMAND_MARKER : 0) {}
    void submit(device::VirtualDevice &) override { queue()->finish(); }
};

// What hipEventRecord enqueues.
struct EventMarker : Marker {
    explicit EventMarker(HostQueue &queue) : Marker(queue, false) {
        profiling_.enabled_ = profiling_.marker_ts_ = true;
    }
};

struct NDRangeKernelCommand : Command {
    NDRangeKernelCommand(HostQueue &queue, std::string name, uint32_t groups)
        : Command(queue, CL_COMMAND_NDRANGE_KERNEL), name_(std::move(name)), groups_(groups) {}
    void submit(device::VirtualDevice &) override;
    void releaseResources() override { name_ = "released"; }
    const NDRangeKernelCommand &kernel() const { return *this; }
    const std::string &name() const { return name_; }

    std::string name_;
    uint32_t groups_;
    char arguments_[256];
};

struct AccumulateCommand : Command {
    explicit AccumulateCommand(HostQueue &queue) : Command(queue, CL_COMMAND_TASK) {}
#if CLR_DATE >= 202608
    // One record for each packet, under names that only model-activity.inc knows.
    struct Packet {
        const char *name;  // Null for a barrier.
        uint64_t start, end, queue;
    };
    std::vector<Packet> packets;
#else
#if CLR_DATE >= 202607
    static constexpr uint32_t kInvalidQueueIndex = ~0u;
    struct Times {
        uint64_t start, end;
        uint32_t queue_index;
    };
    std::vector<const char *> names;
#elif CLR_DATE >= 202600
    using Times = std::pair<uint64_t, uint64_t>;
    std::vector<const std::string *> names;
#else
    using Times = std::pair<uint64_t, uint64_t>;
    std::vector<std::string> names;
#endif
    std::vector<Times> times;
    const auto &getKernelNames() const { return names; }
    const auto &getTimestamps() const { return times; }
#endif
};

struct Coord3D {
    Coord3D(size_t x, size_t y = 0, size_t z = 0) : c{x, y, z} {}
    size_t operator[](size_t axis) const { return c[axis]; }
    size_t c[3];
};

// A buffer, or an image with its format, and its backing on the device.
struct Memory {
    size_t pixel_bytes = 0;
    bool in_host_memory = false;

    const Memory *asBuffer() const { return pixel_bytes ? nullptr : this; }
    const Memory *asImage() const { return pixel_bytes ? this : nullptr; }
    const Memory &getImageFormat() const { return *this; }
    size_t getElementSize() const { return pixel_bytes; }
    const Memory *getDeviceMemory(const Device &, bool) const { return this; }
    bool isHostMemDirectAccess() const { return in_host_memory; }
};
using Image = Memory;

// The adapter tells these by class, so each tag makes one.
template <int Tag>
struct Transfer : Command {
    Transfer(HostQueue &queue, cl_command_type type, Coord3D size, Memory from = {}, Memory to = {})
        : Command(queue, type), size_(size), from_(from), to_(to) {}
    const Coord3D &size() const { return size_; }
    Memory &source() const { return from_; }
    Memory &destination() const { return to_; }
    Memory &memory() const { return to_; }
    size_t srcSize() const { return size_[0]; }
    size_t times() const { return size_[0]; }
    size_t patternSize() const { return size_[1]; }

    Coord3D size_;
    mutable Memory from_, to_;
};
using ReadMemoryCommand = Transfer<0>;
using WriteMemoryCommand = Transfer<1>;
using CopyMemoryCommand = Transfer<2>;
using FillMemoryCommand = Transfer<3>;
using SvmCopyMemoryCommand = Transfer<4>;
using SvmFillMemoryCommand = Transfer<5>;

#if CLR_DATE >= 202600
struct BatchCopyMemoryCommand : Command {
    struct Copy {
        size_t size;
    };
    BatchCopyMemoryCommand(HostQueue &queue, std::vector<Copy> copies)
        : Command(queue, ROCCLR_COMMAND_BATCH_COPY_BUFFER), copies_(std::move(copies)) {}
    const auto &copyOps() const { return copies_; }
    std::vector<Copy> copies_;
};

// Stands for clr's table of loaded functions. They are defined apart, so that a check can tell that
// the adapter's objects name nothing of ROCr's.
namespace roc::Hsa {
#define MODEL_ROCR_FUNCTIONS(EACH)                                                              \
    EACH(hsa_, agent_get_info) EACH(hsa_, queue_add_write_index_screlease)                      \
    EACH(hsa_, queue_load_read_index_scacquire) EACH(hsa_, signal_store_screlease)              \
    EACH(hsa_amd_, agent_iterate_memory_pools) EACH(hsa_amd_, agents_allow_access)              \
    EACH(hsa_amd_, memory_pool_allocate) EACH(hsa_amd_, memory_pool_free)                       \
    EACH(hsa_amd_, memory_pool_get_info)
#define MODEL_DECLARE(PREFIX, NAME) extern decltype(PREFIX##NAME) *const NAME;
MODEL_ROCR_FUNCTIONS(MODEL_DECLARE)
}  // namespace roc::Hsa
#endif

cl_int clSetEventWaitList(Command::EventWaitList &list, const HostQueue &queue, cl_uint count,
                          const cl_event *events);

}  // namespace amd

inline bool is_valid(const void *handle) { return handle != nullptr; }
inline amd::Device *as_amd(cl_device_id handle) { return reinterpret_cast<amd::Device *>(handle); }
inline amd::HostQueue *as_amd(cl_command_queue handle) {
    return reinterpret_cast<amd::HostQueue *>(handle);
}
inline cl_event as_cl(amd::Command *command) { return reinterpret_cast<cl_event>(command); }

extern "C" {
std::remove_pointer_t<clCreatePerfCounterAMD_fn> clCreatePerfCounterAMD;
std::remove_pointer_t<clRetainPerfCounterAMD_fn> clRetainPerfCounterAMD, clReleasePerfCounterAMD;
std::remove_pointer_t<clEnqueueBeginPerfCounterAMD_fn> clEnqueueBeginPerfCounterAMD,
    clEnqueueEndPerfCounterAMD;
std::remove_pointer_t<clGetPerfCounterInfoAMD_fn> clGetPerfCounterInfoAMD;
std::remove_pointer_t<clSetDeviceClockModeAMD_fn> clSetDeviceClockModeAMD;
void hipRegisterTracerCallback(int (*callback)(uint32_t, uint32_t, void *));
}
