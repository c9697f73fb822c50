// Makes HIP 7.2 look to a tracer as HIP 7.15 does, the HIP of ROCm 10. It takes the runtime's file
// name, and links the real runtime under another.
//
// The differences are those of clr's rocclr/platform/activity.{hpp,cpp} in 2026:
// - hipMemcpyBatchAsync makes one command, whose record has the total size;
// - hipEventRecord's marker is reported, as a barrier of kind 0;
// - a stream's write or wait is reported, as a dispatch without a name;
// - a graph's kernels may have each other's times. Here each pair has.

#include <hip/hip_runtime_api.h>

#include <hip/amd_detail/hip_prof_str.h>

#include <wavemeter/plugin.h>

#include <atomic>
#include <dlfcn.h>
#include <optional>
#include <string>
#include <utility>

using Callback = int(uint32_t, uint32_t, void*);

namespace {

constexpr uint32_t kApiDomain = 3, kTask = 0x11F1, kStreamWrite = 0x4502, kBatchCopy = 0x4504;
void* const kPromise = reinterpret_cast<void*>(1);

Callback* tracer;
// The ids of the program's only such calls.
std::atomic<uint64_t> batch_id, event_id, write_id, graph_id;
std::atomic<int> copies_owed;
thread_local bool in_batch;

template <typename Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

void report(wavemeter_record record, uint32_t op, uint32_t kind, uint64_t id) {
  if (!id) return;
  record.op = op, record.kind = kind, record.correlation_id = id, record.kernel_name = nullptr;
  tracer(WAVEMETER_DOMAIN_HIP_OPS, op, kPromise);
  tracer(WAVEMETER_DOMAIN_HIP_OPS, op, &record);
}

int swap_times(wavemeter_record second) {
  static std::optional<wavemeter_record> first;
  static std::string name;
  if (!first) {
    first = second, name = second.kernel_name;
    return 0;
  }
  first->kernel_name = name.c_str();
  std::swap(first->begin_ns, second.begin_ns);
  std::swap(first->end_ns, second.end_ns);
  for (wavemeter_record record : {*first, second}) tracer(WAVEMETER_DOMAIN_HIP_OPS, record.op, &record);
  first.reset();
  return 0;
}

int translate(uint32_t domain, uint32_t op, void* data) {
  if (domain == kApiDomain) {
    int answer = tracer(domain, op, data);
    uint64_t id = answer == 0 ? static_cast<hip_api_data_t*>(data)->correlation_id : 0;
    in_batch = op == HIP_API_ID_hipMemcpyBatchAsync;
    if (in_batch) batch_id = id;
    if (op == HIP_API_ID_hipEventRecord) event_id = id;
    if (op == HIP_API_ID_hipStreamWriteValue32) write_id = id;
    if (op == HIP_API_ID_hipGraphLaunch) graph_id = id;
    return answer;
  }
  if (data > kPromise) {
    // In 7.15 the kernels of a graph with branches are one command too.
    auto record = *static_cast<wavemeter_record*>(data);
    if (op == WAVEMETER_OP_DISPATCH && record.correlation_id == graph_id) {
      record.kind = kTask;
      return swap_times(record);
    }
  }
  if (op != WAVEMETER_OP_COPY || data == kPromise) return tracer(domain, op, data);
  if (!data) return in_batch && copies_owed++ > 0 ? 0 : tracer(domain, op, data);

  auto record = *static_cast<wavemeter_record*>(data);
  if (record.correlation_id != batch_id) return tracer(domain, op, data);
  static wavemeter_record batch = record;
  static uint64_t total;
  total += record.bytes;
  if (--copies_owed > 0) return 0;
  batch.kind = kBatchCopy, batch.end_ns = record.end_ns, batch.bytes = total;
  tracer(domain, op, &batch);
  report(record, WAVEMETER_OP_DISPATCH, kStreamWrite, write_id);
  report(record, WAVEMETER_OP_BARRIER, 0, event_id);
  return 0;
}

}  // namespace

extern "C" void hipRegisterTracerCallback(Callback* callback) {
  tracer = callback;
  real<void(Callback*)>("hipRegisterTracerCallback")(translate);
}

extern "C" hipError_t hipRuntimeGetVersion(int* version) {
  hipError_t status = real<hipError_t(int*)>("hipRuntimeGetVersion")(version);
  if (status == hipSuccess) *version = 71500000;
  return status;
}
