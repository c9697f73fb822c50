// facts SCENARIO...: programs of which we know what the recording has to say.

#include "common.hpp"

#include <csignal>
#include <cstring>
#include <map>
#include <string>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

// The simulator runs these for that many nanoseconds, and until the word is not zero.
extern "C" KERNEL void sim_sleep(unsigned long) {}
extern "C" KERNEL void sim_sleep_too(unsigned long) {}
extern "C" KERNEL void sim_wait(volatile unsigned*) {}

namespace {

constexpr size_t kMiB = 1 << 20;
constexpr unsigned long kMs = 1000000;

hipEvent_t recorded(hipStream_t stream) {
  hipEvent_t event;
  CHECK(hipEventCreate(&event));
  CHECK(hipEventRecord(event, stream));
  return event;
}

unsigned* closed_gate() { return &(*pinned_array<unsigned>(1) = 0); }

// Each worker makes 100 launches and ends at once, as those of Python's multiprocessing do.
void workers() {
  for (std::string way : {"device", "event", "copy"}) {
    if (pid_t worker = fork()) {
      CHECK(waitpid(worker, nullptr, 0) != worker);
      continue;
    }
    int *device = device_array<int>(1), host;
    for (int i = 0; i < 100; i++) {
      ticks(1);
      if (way == "event") CHECK(hipEventSynchronize(recorded(nullptr)));
      if (way == "copy") CHECK(hipMemcpy(&host, device, 4, hipMemcpyDeviceToHost));
    }
    if (way == "device") CHECK(hipDeviceSynchronize());
    _exit(0);
  }
}

// Leaves 10 launches on each of four streams, none of which HIP would report, and never ends.
void idles() {
  ticks(10);
  hipStream_t unwaited = new_stream(), marked = new_stream(), stuck = new_stream();
  ticks(10, unwaited);
  ticks(10, marked);
  recorded(marked);
  ticks(10, stuck);
  sim_wait<<<1, 64, 0, stuck>>>(closed_gate());
  std::puts("launched");
  std::fflush(stdout);
  for (;;) pause();
}

// The stream's launches are not reported yet when its capture begins, and that never ends.
void captures() {
  hipStream_t stream = new_stream();
  ticks(1, stream);
  CHECK(hipStreamSynchronize(stream));
  ticks(9, stream);
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  ticks(1, stream);
  usleep(100000);
  hipStreamCaptureStatus capture;
  CHECK(hipStreamIsCapturing(stream, &capture));
  CHECK(capture != hipStreamCaptureStatusActive);
}

template <typename Work>
hipGraph_t captured(hipStream_t stream, Work work) {
  hipGraph_t graph;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  work();
  CHECK(hipStreamEndCapture(stream, &graph));
  return graph;
}

hipGraphExec_t launched(hipGraph_t graph, hipStream_t stream) {
  hipGraphExec_t executable;
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  CHECK(hipGraphLaunch(executable, stream));
  CHECK(hipStreamSynchronize(stream));
  return executable;
}

// The number of blocks is that of the milliseconds.
void chain() {
  hipStream_t stream = new_stream();
  launched(captured(stream, [&] {
    sim_sleep<<<60, 64, 0, stream>>>(60 * kMs);
    sim_sleep_too<<<1, 64, 0, stream>>>(kMs);
  }), stream);
}

void fork_and_join(hipStream_t stream, hipStream_t branch) {
  tick<<<5, 64, 0, stream>>>(nullptr);
  CHECK(hipStreamWaitEvent(branch, recorded(stream), 0));
  sim_sleep<<<2, 64, 0, stream>>>(0);
  sim_sleep<<<3, 64, 0, branch>>>(0);
  CHECK(hipStreamWaitEvent(stream, recorded(branch), 0));
  tick<<<6, 64, 0, stream>>>(nullptr);
}

void branches() {
  hipStream_t stream = new_stream(), branch = new_stream();
  launched(captured(stream, [&] { fork_and_join(stream, branch); }), stream);
}

void graphs() {
  hipStream_t stream = new_stream();
  char *first = device_array<char>(4096), *second = device_array<char>(4096);
  char* pinned = pinned_array<char>(4096);
  auto row = [&](unsigned blocks) {
    return captured(stream, [&] {
      CHECK(hipMemcpyAsync(first, pinned, 100, hipMemcpyHostToDevice, stream));
      tick<<<blocks, 256, 0, stream>>>(nullptr);  // FIRST
      CHECK(hipMemcpyAsync(second, first, 200, hipMemcpyDeviceToDevice, stream));
      tick<<<2, 64, 0, stream>>>(nullptr);  // SECOND
      CHECK(hipMemsetAsync(first, 0, 512, stream));
      CHECK(hipMemcpyAsync(pinned, second, 300, hipMemcpyDefault, stream));
    });
  };
  hipGraphExec_t executable = launched(row(10), stream);
  hipGraphNode_t culprit;
  hipGraphExecUpdateResult result;
  CHECK(hipGraphExecUpdate(executable, row(20), &culprit, &result));
  CHECK(hipGraphLaunch(executable, stream));
  CHECK(hipStreamSynchronize(stream));
}

// 200 launches of a graph of 20 kernels.
void replays() {
  hipStream_t stream = new_stream();
  hipGraphExec_t executable = launched(captured(stream, [&] { ticks(20, stream); }), stream);
  for (int i = 1; i < 200; i++) {
    CHECK(hipGraphLaunch(executable, stream));
    CHECK(hipStreamSynchronize(stream));
  }
}

void waits() {
  hipStream_t blocking = new_stream(hipStreamDefault), free = new_stream();
  int* memory = device_array<int>(1);
  ticks(1, blocking);
  ticks(1);
  CHECK(hipStreamSynchronize(nullptr));
  hipEvent_t event = recorded(nullptr);
  CHECK(hipStreamWaitEvent(free, event, 0));
  unsigned* gate = closed_gate();
  sim_wait<<<1, 64, 0, free>>>(gate);
  CHECK(hipEventSynchronize(event));
  CHECK(hipStreamQuery(free) != hipErrorNotReady);
  usleep(30000);
  *gate = 1;
  while (hipStreamQuery(free) == hipErrorNotReady) usleep(100);
  CHECK(hipFree(memory));
  CHECK(hipStreamDestroy(free));
}

// Only the first upload sends back what was read, with no kernel in between.
void round_trips() {
  std::vector<char> host(8192);
  char* device = device_array<char>(host.size());
  for (int round = 0; round < 3; round++) {
    CHECK(hipMemcpy(host.data(), device, host.size(), hipMemcpyDeviceToHost));
    if (round == 1) host[77]++;
    if (round == 2) ticks(1);
    CHECK(hipMemcpy(device, host.data(), host.size(), hipMemcpyHostToDevice));
  }
}

// The second GPU keeps 8 MiB. The first has 23 at its peak, and loses them in a reset.
void two_gpus() {
  CHECK(hipSetDevice(1));
  char* second = device_array<char>(8 * kMiB);
  CHECK(hipSetDevice(0));
  for (int round = 0; round < 2; round++) {
    char* first = device_array<char>(23 * kMiB);
    CHECK(hipMemcpyPeer(second, 1, first, 0, 2 * kMiB));
    CHECK(hipMemcpy(first, second, 3 * kMiB, hipMemcpyDefault));
    CHECK(hipDeviceSynchronize());
    CHECK(hipDeviceReset());
  }
}

hipMemAllocationProp physical_memory() {
  hipMemAllocationProp properties = {};
  properties.type = hipMemAllocationTypePinned;
  properties.location = {hipMemLocationTypeDevice, 0};
  return properties;
}

// Maps `count` new pieces of 2 MiB side by side, and releases their handles.
char* mapped(int count) {
  char* range;
  hipMemAllocationProp properties = physical_memory();
  hipMemAccessDesc access = {properties.location, hipMemAccessFlagsProtReadWrite};
  CHECK(hipMemAddressReserve(reinterpret_cast<void**>(&range), count * 2 * kMiB, 0, nullptr, 0));
  for (char* piece = range; count-- > 0; piece += 2 * kMiB) {
    hipMemGenericAllocationHandle_t handle;
    CHECK(hipMemCreate(&handle, 2 * kMiB, &properties, 0));
    CHECK(hipMemMap(piece, 2 * kMiB, 0, handle, 0));
    CHECK(hipMemSetAccess(piece, 2 * kMiB, &access, 1));
    CHECK(hipMemRelease(handle));
  }
  return range;
}

// The peak is 1 + 2 + 16 MiB, while the graph runs. Nothing is left.
void other_memory() {
  hipStream_t stream = new_stream();
  hipGraph_t graph = captured(stream, [&] {
    void* scratch;
    CHECK(hipMallocAsync(&scratch, 16 * kMiB, stream));
    ticks(1, stream);
    CHECK(hipFreeAsync(scratch, stream));
  });
  hipArray_t array;
  HIP_ARRAY_DESCRIPTOR floats = {512, 256, HIP_AD_FORMAT_FLOAT, 2};
  CHECK(hipArrayCreate(&array, &floats));
  char* range = mapped(1);
  launched(graph, stream);
  CHECK(hipArrayDestroy(array));
  CHECK(hipMemUnmap(range, 2 * kMiB));
}

// Each copy has its own host memory. On the simulator, ROCr 7.2 can abort, with or without a tracer,
// when it unpins a range that a later copy has pinned again with another size.
void pageable_copies() {
  static std::vector<std::vector<char>> host;
  const size_t sizes[] = {8 * kMiB, 70 * kMiB, 8 * kMiB};
  for (size_t bytes : sizes) host.insert(host.end(), 2, std::vector<char>(bytes, 1));
  char* device = device_array<char>(sizes[1]);
  for (size_t at = 0; at < 3; at++) {
    ticks(1);
    CHECK(hipMemcpy(device, host[2 * at].data(), sizes[at], hipMemcpyHostToDevice));
    CHECK(hipMemcpy(host[2 * at + 1].data(), device, sizes[at], hipMemcpyDeviceToHost));
  }
}

void pinned_copies() {
  char *device = device_array<char>(kMiB), *host = pinned_array<char>(kMiB);
  hipStream_t stream = new_stream();
  for (int round = 0; round < 5; round++) {
    ticks(1, stream);
    CHECK(hipMemcpyAsync(host, device, kMiB, hipMemcpyDeviceToHost, stream));
    CHECK(hipStreamSynchronize(stream));
  }
}

void expect_bytes(const char* device, size_t count, char value) {
  std::vector<char> host(count);
  CHECK(hipMemcpy(host.data(), device, count, hipMemcpyDeviceToHost));
  CHECK(host != std::vector<char>(count, value));
}

// For the simulator, which has 6 GiB: pools, virtual memory, and a buffer that a child changes.
void shares() {
  int channel[2];
  hipIpcMemHandle_t handle;
  CHECK(pipe(channel));
  pid_t child = fork();
  if (child == 0) {
    void* theirs;
    close(channel[1]);
    CHECK(read(channel[0], &handle, sizeof handle) != sizeof handle);
    CHECK(hipIpcOpenMemHandle(&theirs, handle, hipIpcMemLazyEnablePeerAccess));
    expect_bytes(static_cast<char*>(theirs), 4 * kMiB, 1);
    CHECK(hipMemset(theirs, 2, 4 * kMiB));
    CHECK(hipDeviceSynchronize());
    CHECK(hipIpcCloseMemHandle(theirs));
    std::exit(0);
  }
  char* shared = device_array<char>(4 * kMiB);
  CHECK(hipMemset(shared, 1, 4 * kMiB));
  CHECK(hipDeviceSynchronize());
  CHECK(hipIpcGetMemHandle(&handle, shared));
  CHECK(write(channel[1], &handle, sizeof handle) != sizeof handle);
  int ending;
  CHECK(waitpid(child, &ending, 0) != child || ending != 0);
  expect_bytes(shared, 4 * kMiB, 2);

  void *pooled, *excess;
  CHECK(hipMallocAsync(&pooled, kMiB, nullptr));
  CHECK(hipMemcpy(pooled, shared, kMiB, hipMemcpyDeviceToDevice));
  expect_bytes(static_cast<char*>(pooled), kMiB, 2);
  CHECK(hipFreeAsync(pooled, nullptr));
  if (HIP_VERSION_MAJOR >= 6) {
    char* range = mapped(2);
    CHECK(hipMemset(range + kMiB, 3, 2 * kMiB));
    expect_bytes(range + 2 * kMiB, kMiB, 3);
    for (char* piece : {range, range + 2 * kMiB}) CHECK(hipMemUnmap(piece, 2 * kMiB));
    CHECK(hipMemAddressFree(range, 4 * kMiB));
  }

  size_t free, total;
  device_array<char>(5120 * kMiB);
  CHECK(hipMemGetInfo(&free, &total));
  CHECK(total != 6144 * kMiB || free > 1024 * kMiB);
  CHECK(hipMalloc(&excess, 2048 * kMiB) != hipErrorOutOfMemory);
}

}  // namespace

int main(int argc, char** argv) {
#define SCENARIO(function) {#function, function}
  const std::map<std::string, void (*)()> all = {
      SCENARIO(branches),     SCENARIO(pinned_copies),
      SCENARIO(captures),     SCENARIO(chain),           SCENARIO(graphs),  SCENARIO(idles),
      SCENARIO(other_memory), SCENARIO(pageable_copies), SCENARIO(replays), SCENARIO(round_trips),
      SCENARIO(shares),       SCENARIO(two_gpus),        SCENARIO(waits),   SCENARIO(workers),
  };
  for (int i = 1; i < argc; i++) all.at(argv[i])();
}
