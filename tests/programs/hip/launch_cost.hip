// launch_cost LAUNCHES [back-to-back | empty | roctracer LIBRARY | roctracer-api LIBRARY]
//
// Run under `valgrind --tool=callgrind --instr-atstart=no`, it counts the instructions of LAUNCHES
// launches. It sleeps instead of waiting, so that the runtime finds
// the GPU idle and never spins. With a tracer of its own it checks that records came.
// `back-to-back` does not sleep, for launches that are not timed and so have no records.

#include <hip/hip_runtime_api.h>

#include <atomic>
#include <cstdlib>
#include <dlfcn.h>
#include <string>
#include <unistd.h>
#include <valgrind/callgrind.h>

extern "C" __attribute__((global)) void tick(int* data) { *data += 1; }
extern "C" void hipRegisterTracerCallback(int (*)(uint32_t, uint32_t, void*));

namespace {

constexpr uint32_t kOps = 2, kApi = 3;
constexpr int kBatch = 500;

std::atomic<long> records;

void require(bool condition) {
  if (!condition) std::abort();
}

// The least that makes the runtime time its commands.
int empty_callback(uint32_t domain, uint32_t, void* data) {
  if (domain != kOps) return -1;
  if (data) records++;
  return 0;
}

template <typename... Arguments>
void call(void* library, const char* name, Arguments... arguments) {
  auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  require(function && function(arguments...) == 0);
}

// Its buffers are thrown away, where a real tool would write them out.
void start_roctracer(void* library, bool with_api) {
  struct {
    uint32_t mode = 0;
    size_t buffer_size = 1 << 20;
    void *allocator = nullptr, *allocator_argument = nullptr;
    void (*filled)(const char*, const char*, void*) = [](const char* begin, const char* end, void*) {
      records += (end - begin) / 64;
    };
    void* filled_argument = nullptr;
  } pool;
  call(library, "roctracer_open_pool", &pool);
  call(library, "roctracer_enable_domain_activity", kOps);
  if (with_api) call(library, "roctracer_enable_domain_activity", kApi);
}

void launch(int count) {
  for (int i = 1; i <= count; i++) {
    tick<<<4, 64>>>(nullptr);
    usleep(1000);
    if (i % kBatch == 0 || i == count) {
      while (hipStreamQuery(nullptr) == hipErrorNotReady) usleep(200000);
      usleep(500000);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  require(argc > 1);
  int launches = std::atoi(argv[1]);
  std::string tracer = argc > 2 ? argv[2] : "";
  void* roctracer = argc > 3 ? dlopen(argv[3], RTLD_NOW) : nullptr;
  require(argc <= 3 || roctracer);
  require(hipInit(0) == hipSuccess);
  if (tracer == "empty") hipRegisterTracerCallback(empty_callback);
  if (roctracer) start_roctracer(roctracer, tracer == "roctracer-api");

  if (tracer == "back-to-back") {
    // Valgrind translates the code anew once it counts, which makes the next launches slow ones.
    for (int round = 0; round < 4; round++) {
      if (round == 2) CALLGRIND_START_INSTRUMENTATION;
      CALLGRIND_ZERO_STATS;
      for (int i = 0; i < launches; i++) tick<<<4, 64>>>(nullptr);
    }
    CALLGRIND_STOP_INSTRUMENTATION;
    return hipDeviceSynchronize();
  }
  launch(kBatch);
  CALLGRIND_START_INSTRUMENTATION;
  launch(launches);
  if (roctracer) call(roctracer, "roctracer_flush_activity");
  CALLGRIND_STOP_INSTRUMENTATION;
  require(tracer.empty() || records >= launches);
}
