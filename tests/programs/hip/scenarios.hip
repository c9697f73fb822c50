// HIP programs for the tracing tests: `scenarios NAME [NUMBER]`.

#include "common.hpp"

#include <csignal>
#include <dlfcn.h>
#include <map>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

namespace demo {
template <typename T>
KERNEL void scale(T* data, T factor) { *data *= factor; }
}  // namespace demo

extern "C" KERNEL void tock(int* data) { *data -= 1; }

// The simulator runs this one until the word is non-zero.
extern "C" KERNEL void sim_wait(volatile unsigned* word) {
  while (*word == 0) {
  }
}

namespace {

// Destroying a stream, unlike synchronising it, waits until its records have been delivered.
void ticks_delivered(int count) {
  hipStream_t stream = new_stream();
  ticks(count, stream);
  CHECK(hipStreamDestroy(stream));
}

template <typename Function>
Function* symbol(void* library, const char* name) {
  void* address = dlsym(library, name);
  CHECK(address == nullptr);
  return reinterpret_cast<Function*>(address);
}

void storm(int count) {
  ticks(count);
  CHECK(hipDeviceSynchronize());
}

// The first call of all is a launch. One launch fails, and one goes through the module API.
void launches(int count) {
  ticks(count);
  demo::scale<float><<<dim3(2, 3), dim3(32, 4)>>>(nullptr, 2.0f);
  tick<<<1, 4096>>>(nullptr);
  CHECK(hipGetLastError() == hipSuccess);

  hipModule_t module;
  hipFunction_t function;
  CHECK(hipModuleLoad(&module, std::getenv("CODE_OBJECT")));
  CHECK(hipModuleGetFunction(&function, module, "tock"));
  int* data = nullptr;
  void* arguments[] = {&data};
  CHECK(hipModuleLaunchKernel(function, 5, 1, 1, 128, 1, 1, 0, nullptr, arguments, nullptr));

  hipEvent_t event;
  CHECK(hipEventCreate(&event));
  CHECK(hipEventRecord(event, nullptr));
  CHECK(hipDeviceSynchronize());
}

// The copy within the device follows a large upload, whose direction older releases give it.
void copies(int) {
  constexpr size_t large = 8 << 20, small = 1000;
  char *first = device_array<char>(large), *second = device_array<char>(large);
  char* pinned = pinned_array<char>(small);
  std::vector<char> pageable(large, 7);
  hipStream_t stream = new_stream();
  CHECK(hipMemcpy(first, pageable.data(), large, hipMemcpyHostToDevice));
  CHECK(hipMemcpy(second, first, large, hipMemcpyDeviceToDevice));
  CHECK(hipDeviceSynchronize());
  CHECK(hipMemcpyAsync(pinned, second, small, hipMemcpyDeviceToHost, stream));
  CHECK(hipMemcpyHtoDAsync(first, pinned, small, stream));
  CHECK(hipMemsetAsync(first, 1, 4096, stream));
  CHECK(hipMemcpy(first, second, 0, hipMemcpyDeviceToDevice));
  CHECK(hipStreamSynchronize(stream));
  CHECK(pinned[small - 1] != 7);
}

void threads(int count) {
  std::vector<std::thread> all;
  for (int i = 0; i < 4; i++) {
    all.emplace_back([count] {
      hipStream_t stream = new_stream();
      ticks(count, stream);
      CHECK(hipStreamSynchronize(stream));
    });
  }
  for (auto& thread : all) thread.join();
}

void second_device(int count) {
  CHECK(hipSetDevice(1));
  ticks(count);
}

void launch_graph(hipGraph_t graph, hipStream_t stream, int count) {
  hipGraphExec_t executable;
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  for (int i = 0; i < count; i++) CHECK(hipGraphLaunch(executable, stream));
}

// Launches each of three graphs `count` times, and returns without waiting. The graphs hold three
// ticks and a tock in a row; a tock on each of two branches; and one download alone.
void graphs(int count) {
  hipStream_t stream = new_stream(), branch = new_stream();
  int *device = device_array<int>(16), *host = pinned_array<int>(16);
  hipGraph_t row, forked, download;

  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  ticks(3, stream);
  tock<<<1, 64, 0, stream>>>(nullptr);
  CHECK(hipStreamEndCapture(stream, &row));

  hipEvent_t split, join;
  CHECK(hipEventCreate(&split));
  CHECK(hipEventCreate(&join));
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  CHECK(hipEventRecord(split, stream));
  CHECK(hipStreamWaitEvent(branch, split, 0));
  tock<<<1, 64, 0, stream>>>(nullptr);
  tock<<<1, 64, 0, branch>>>(nullptr);
  CHECK(hipEventRecord(join, branch));
  CHECK(hipStreamWaitEvent(stream, join, 0));
  CHECK(hipStreamEndCapture(stream, &forked));

  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  CHECK(hipMemcpyAsync(host, device, 64, hipMemcpyDeviceToHost, stream));
  CHECK(hipStreamEndCapture(stream, &download));

  for (hipGraph_t graph : {row, forked, download}) launch_graph(graph, stream, count);
}

void abandons(int count) {
  hipStream_t blocking = new_stream(hipStreamDefault);
  unsigned* word = pinned_array<unsigned>(1);
  *word = 0;
  ticks(count - 1);
  sim_wait<<<1, 64>>>(word);
  ticks(count, blocking);
  *word = 1;
  ticks(count, new_stream());
}

void polls(int count) {
  hipStream_t stream = new_stream();
  ticks(count, stream);
  while (hipStreamQuery(stream) == hipErrorNotReady) usleep(100);
}

void stuck(int count) {
  ticks_delivered(count);
  unsigned* word = pinned_array<unsigned>(1);
  *word = 0;
  sim_wait<<<1, 64>>>(word);
  demo::scale<int><<<1, 64>>>(nullptr, 2);
}

void killed(int count) {
  stuck(count);
  std::raise(SIGKILL);
}

// Nothing waits, so commands of all three phases are in flight across each change.
void pauses(int count) {
  auto pause = symbol<int(uint64_t)>(RTLD_DEFAULT, "roctxProfilerPause");
  auto resume = symbol<int(uint64_t)>(RTLD_DEFAULT, "roctxProfilerResume");
  ticks(count);
  CHECK(pause(0));
  for (int i = 0; i < count; i++) tock<<<1, 64>>>(nullptr);
  CHECK(hipMemset(device_array<int>(16), 0, 64));
  CHECK(resume(0));
  ticks(count);
  CHECK(hipDeviceSynchronize());
}

// Traces the middle one of three phases with the tool in $OTHER_TOOL (see other_tool.cpp).
void other_tool(int count) {
  void* tool = dlopen(std::getenv("OTHER_TOOL"), RTLD_NOW | RTLD_LOCAL);
  CHECK(tool == nullptr);
  ticks_delivered(count);
  symbol<void()>(tool, "tool_start")();
  ticks_delivered(count);
  symbol<void()>(tool, "tool_stop")();
  ticks_delivered(count);
}

// Five batches in four processes: a worker forked before HIP starts, this process, a program run
// by system(), and the program that this one becomes. One more child is forked with work in flight.
void children(int count) {
  auto in_child = [](auto work) {
    pid_t child = fork();
    if (child == 0) work();
    int result;
    CHECK(waitpid(child, &result, 0) != child || result != 0);
  };
  char self[4096] = {};
  CHECK(readlink("/proc/self/exe", self, sizeof self - 1) < 0);
  std::string number = std::to_string(count);

  in_child([&] { ticks(count), std::exit(0); });
  hipStream_t stream = new_stream();
  ticks(count, stream);
  in_child([] { execlp("true", "true", nullptr); });
  CHECK(std::system(("'" + std::string(self) + "' storm " + number).c_str()));
  ticks(count, stream);
  CHECK(hipStreamDestroy(stream));
  CHECK(execl(self, self, "storm", number.c_str(), nullptr));
}

// Each stream ends with several batches of reports on their way.
void brief_streams(int count) {
  for (int i = 0; i < count; i++) {
    hipStream_t stream = new_stream();
    for (int batch = 0; batch < 5; batch++) ticks(2, stream), (void)hipStreamQuery(stream);
    CHECK(hipStreamDestroy(stream));
  }
}

void attaches_late(int count) {
  ticks_delivered(count);
  void* library = dlopen(std::getenv("LATE_LIBRARY"), RTLD_NOW | RTLD_LOCAL);
  CHECK(library == nullptr);
  symbol<void()>(library, "wavemeter_attach")();
  for (int i = 0; i < count; i++) tock<<<1, 64>>>(nullptr);
}

}  // namespace

extern "C" int run_scenario(const char* name, int number) {
#define SCENARIO(function) {#function, function}
  const std::map<std::string, void (*)(int)> all = {
      SCENARIO(abandons), SCENARIO(attaches_late), SCENARIO(children), SCENARIO(copies),
      SCENARIO(graphs),   SCENARIO(killed),        SCENARIO(launches), SCENARIO(other_tool),
      SCENARIO(pauses),   SCENARIO(second_device), SCENARIO(polls),    SCENARIO(storm),
      SCENARIO(stuck),    SCENARIO(threads),       SCENARIO(brief_streams),
  };
  all.at(name)(number);
  return 0;
}

int main(int argc, char** argv) {
  CHECK(argc < 2);
  return run_scenario(argv[1], argc > 2 ? std::atoi(argv[2]) : 1);
}
