// endings STREAM:WAY...
//
// For each argument, makes five launches and five uploads on that kind of stream, and then waits in
// that way, or does not. It returns straight after the last.

#include "common.hpp"

#include <atomic>
#include <map>
#include <string>
#include <thread>
#include <unistd.h>

namespace {

constexpr size_t kBytes = 4096;
char *device, *pinned;

hipEvent_t recorded(hipStream_t stream, unsigned flags = hipEventDefault) {
  hipEvent_t event;
  CHECK(hipEventCreateWithFlags(&event, flags));
  CHECK(hipEventRecord(event, stream));
  return event;
}

template <typename Query>
void poll(Query query) {
  while (query() == hipErrorNotReady) usleep(200);
}

// Those whose names begin with "download" add one copy to the host.
const std::map<std::string, void (*)(hipStream_t)> kWays = {
    {"none", [](hipStream_t) {}},
    {"record", [](hipStream_t stream) { recorded(stream); }},
    {"event", [](hipStream_t stream) { CHECK(hipEventSynchronize(recorded(stream))); }},
    {"untimed_event",
     [](hipStream_t stream) {
       CHECK(hipEventSynchronize(recorded(stream, hipEventDisableTiming | hipEventBlockingSync)));
     }},
    {"event_query",
     [](hipStream_t stream) { poll([event = recorded(stream)] { return hipEventQuery(event); }); }},
    {"stream", [](hipStream_t stream) { CHECK(hipStreamSynchronize(stream)); }},
    {"stream_query", [](hipStream_t stream) { poll([=] { return hipStreamQuery(stream); }); }},
    {"other_stream",
     [](hipStream_t stream) {
       hipStream_t other = new_stream();
       CHECK(hipStreamWaitEvent(other, recorded(stream), 0));
       CHECK(hipStreamSynchronize(other));
     }},
    {"callback",
     [](hipStream_t stream) {
       static std::atomic<bool> called;
       called = false;
       CHECK(hipLaunchHostFunc(stream, [](void*) { called = true; }, nullptr));
       while (!called) usleep(200);
     }},
    {"device", [](hipStream_t) { CHECK(hipDeviceSynchronize()); }},
    {"free", [](hipStream_t) { CHECK(hipFree(device_array<char>(kBytes))); }},
    {"reset", [](hipStream_t) { CHECK(hipDeviceReset()); }},
    {"download",
     [](hipStream_t) {
       char pageable[kBytes];
       CHECK(hipMemcpy(pageable, device, kBytes, hipMemcpyDeviceToHost));
     }},
    {"download_pinned",
     [](hipStream_t stream) {
       CHECK(hipMemcpyWithStream(pinned, device, kBytes, hipMemcpyDeviceToHost, stream));
     }},
    {"capturing",
     [](hipStream_t) { CHECK(hipStreamBeginCapture(new_stream(), hipStreamCaptureModeGlobal)); }},
};

void work(hipStream_t stream, const std::string& way) {
  recorded(stream);
  for (int i = 0; i < 5; i++) {
    CHECK(hipMemcpyAsync(device, pinned, kBytes, hipMemcpyHostToDevice, stream));
    ticks(1, stream);
  }
  kWays.at(way)(stream);
}

// The thread, and with it its stream, is still there when the program ends.
void work_on_lasting_thread(const std::string& way) {
  std::atomic<bool> done = false;
  std::thread([&] {
    work(hipStreamPerThread, way);
    done = true;
    for (;;) pause();
  }).detach();
  while (!done) usleep(200);
}

}  // namespace

int main(int argc, char** argv) {
  device = device_array<char>(kBytes);
  pinned = pinned_array<char>(kBytes);
  for (int i = 1; i < argc; i++) {
    std::string argument = argv[i];
    std::string stream = argument.substr(0, argument.find(':'));
    std::string way = argument.substr(stream.size() + 1);
    if (stream == "null") work(nullptr, way);
    if (stream == "blocking") work(new_stream(hipStreamDefault), way);
    if (stream == "created") work(new_stream(), way);
    if (stream == "own") work(hipStreamPerThread, way);
    if (stream == "thread") work_on_lasting_thread(way);
  }
}
