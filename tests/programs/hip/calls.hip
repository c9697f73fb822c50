// calls SCENARIO: HIP calls of each class, for the tests of host calls.

#include "common.hpp"

#include <hip/hiprtc.h>

#include <csignal>
#include <cstring>
#include <unistd.h>

extern "C" KERNEL void sim_wait(volatile unsigned* word) {
  while (*word == 0) {
  }
}

namespace {

constexpr size_t kMiB = 1 << 20;

// At most 8 MiB at once, and 1 MiB is left.
void allocate() {
  device_array<char>(kMiB);
  void *rows, *managed;
  size_t pitch;
  hipPitchedPtr box;
  CHECK(hipMallocPitch(&rows, &pitch, 1000, 1024));
  CHECK(hipMalloc3D(&box, {1024, 1024, 2}));
  CHECK(pitch != 1024 || box.pitch != 1024);
  CHECK(hipMallocManaged(&managed, 4 * kMiB, hipMemAttachGlobal));
  for (void* memory : {rows, box.ptr, managed}) CHECK(hipFree(memory));
  CHECK(hipHostFree(pinned_array<char>(16 * kMiB)));
}

void copy(hipStream_t stream) {
  char *device = device_array<char>(4096), *pinned = pinned_array<char>(4096), pageable[4096] = {};
  CHECK(hipMemcpy(device, pageable, 100, hipMemcpyHostToDevice));
  CHECK(hipMemcpyAsync(device, pinned, 200, hipMemcpyDefault, stream));
  CHECK(hipMemcpyAsync(pinned + 8, device + 8, 400, hipMemcpyDefault, stream));
  CHECK(hipStreamSynchronize(stream));
  CHECK(hipFree(device));
}

// Each error must reach the program as it does without a tracer.
void fail() {
  void* memory;
  CHECK(hipMalloc(&memory, size_t{1} << 50) != hipErrorOutOfMemory);
  CHECK(hipPeekAtLastError() != hipErrorOutOfMemory);
  CHECK(hipGetLastError() != hipErrorOutOfMemory);
  CHECK(hipGetLastError());
  CHECK(hipSetDevice(99) != hipErrorInvalidDevice);
  CHECK(hipSetDevice(0));
}

void poll(hipStream_t stream) {
  unsigned* word = pinned_array<unsigned>(1);
  *word = 0;
  sim_wait<<<1, 64, 0, stream>>>(word);
  CHECK(hipStreamQuery(stream) != hipErrorNotReady);
  *word = 1;
  CHECK(hipStreamSynchronize(stream));
}

void everyday() {
  CHECK(hipGetLastError());
  hipStream_t stream = new_stream();
  for (int i = 0; i < 10; i++) tick<<<416, 64, 32768, stream>>>(nullptr);
  allocate();
  copy(stream);
  poll(stream);
  fail();
}

void hangs() {
  unsigned* word = pinned_array<unsigned>(1);
  *word = 0;
  sim_wait<<<1, 64>>>(word);
  alarm(1);
  CHECK(hipDeviceSynchronize());
}

// A storm of `tick`. Launches with events are timed by the runtime whatever a tracer says.
void storms(bool is_killed) {
  hipEvent_t start, stop;
  CHECK(hipEventCreate(&start));
  CHECK(hipEventCreate(&stop));
  int* data = nullptr;
  void* arguments[] = {&data};
  for (int i = 0; i < 30; i++) {
    ticks(99);
    CHECK(hipExtLaunchKernel(reinterpret_cast<void*>(tick), 4, 64, arguments, 0, nullptr, start, stop, 0));
    CHECK(hipDeviceSynchronize());
  }
  float ms;
  CHECK(hipEventElapsedTime(&ms, start, stop));
  CHECK(ms <= 0);
  if (is_killed) std::raise(SIGKILL);
}

// One thread launches into the streams of two devices, without changing its own.
void two_devices() {
  CHECK(hipSetDevice(1));
  hipStream_t second = new_stream();
  CHECK(hipSetDevice(0));
  hipStream_t first = new_stream();
  for (int i = 0; i < 20; i++) {
    ticks(50, first);
    ticks(100, second);
    CHECK(hipStreamSynchronize(first));
    CHECK(hipStreamSynchronize(second));
  }
}

hiprtcResult compile(const char* source) {
  hiprtcProgram program;
  const char* options[] = {"--offload-arch=gfx90a"};
  CHECK(hiprtcCreateProgram(&program, source, "made.hip", 0, nullptr, nullptr));
  hiprtcResult result = hiprtcCompileProgram(program, 1, options);
  CHECK(hiprtcDestroyProgram(&program));
  return result;
}

void compiles() {
  for (int i = 0; i < 6; i++) CHECK(compile("extern \"C\" __global__ void made() {}"));
  CHECK(compile("__global__ void made() { missing(); }") != HIPRTC_ERROR_COMPILATION);
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc < 2);
  if (!std::strcmp(argv[1], "everyday")) everyday();
  if (!std::strcmp(argv[1], "storms")) storms(argc > 2);
  if (!std::strcmp(argv[1], "two_devices")) two_devices();
  if (!std::strcmp(argv[1], "hangs")) hangs();
  if (!std::strcmp(argv[1], "compiles")) compiles();
}
