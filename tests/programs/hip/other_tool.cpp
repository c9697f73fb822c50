// Another HIP tracer, which checks that its ids come back in its hooks and records.
// $TOOL_ENTERS says how it takes the runtime's callback:
//   linked     through the dynamic linker
//   roctracer  by handle, behind roctracer's entry points (the file must have roctracer's name)
//   early      by handle, before HIP starts, and for good
//   handle     with dlsym, mid-run, and for good
//   version    the same with dlvsym

#include <hip/hip_runtime_api.h>

#include <hip/amd_detail/hip_prof_str.h>

#include <wavemeter/plugin.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <string>

using Callback = int(uint32_t, uint32_t, void*);
extern "C" void hipRegisterTracerCallback(Callback*);

namespace {

constexpr uint32_t kApiDomain = 3;
constexpr uint64_t kFirstId = 5000000;

struct TraceData {
  hip_api_data_t api;
  uint64_t enter_time, scratch;
  void (*enter)(uint32_t, TraceData*);
  void (*exit)(uint32_t, TraceData*);
};

std::atomic<uint64_t> launches, entered, left, kernels, unwanted;

int callback(uint32_t domain, uint32_t op, void* data) {
  if (domain == kApiDomain) {
    if (op != HIP_API_ID_hipLaunchKernel) return -1;
    auto* call = static_cast<TraceData*>(data);
    call->api.correlation_id = call->scratch = kFirstId + launches++;
    call->enter = [](uint32_t, TraceData* call) {
      entered += call->api.correlation_id == call->scratch &&
                 call->api.args.hipLaunchKernel.dimBlocks.x == 64;
    };
    call->exit = [](uint32_t, TraceData* call) { left += call->api.correlation_id == call->scratch; };
    return 0;
  }
  if (!data) return op == WAVEMETER_OP_DISPATCH ? 0 : -1;
  if (reinterpret_cast<uintptr_t>(data) == 1) return 0;  // HIP 7.2 promises a record.
  auto* record = static_cast<wavemeter_record*>(data);
  // Each id comes once. Two batches may come in either order.
  static std::atomic<bool> seen[64];
  uint64_t launch = record->correlation_id - kFirstId;
  bool wanted = op == WAVEMETER_OP_DISPATCH && launch < launches && !seen[launch].exchange(true);
  ++(wanted ? kernels : unwanted);
  return 0;
}

bool enters(const char* way) { return std::string(std::getenv("TOOL_ENTERS")) == way; }

// wavemeter does not see a look-up by version.
void register_by_handle(Callback* callback) {
  std::string name = "libamdhip64.so." + std::to_string(HIP_VERSION_MAJOR);
  void* runtime = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  const char* function = "hipRegisterTracerCallback";
  void* found = enters("handle") ? dlsym(runtime, function) : dlvsym(runtime, function, "hip_5.3");
  reinterpret_cast<void (*)(Callback*)>(found)(callback);
}

__attribute__((constructor)) void load() {
  if (enters("early")) register_by_handle(callback);
}

__attribute__((destructor)) void unload() {
  std::printf("tool: entered=%lu left=%lu kernels=%lu unwanted=%lu\n", entered.load(), left.load(),
              kernels.load(), unwanted.load());
}

}  // namespace

extern "C" {

int roctracer_enable_domain_activity(uint32_t) {
  register_by_handle(callback);
  return 0;
}

int roctracer_disable_domain_activity(uint32_t) {
  register_by_handle(nullptr);
  return 0;
}

void tool_start() {
  if (enters("linked")) hipRegisterTracerCallback(callback);
  if (enters("roctracer")) roctracer_enable_domain_activity(WAVEMETER_DOMAIN_HIP_OPS);
  if (enters("handle") || enters("version")) register_by_handle(callback);
}

void tool_stop() {
  if (enters("linked")) hipRegisterTracerCallback(nullptr);
  if (enters("roctracer")) roctracer_disable_domain_activity(WAVEMETER_DOMAIN_HIP_OPS);
}
}
