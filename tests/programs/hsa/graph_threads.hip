// `graph_threads THREADS KERNELS LAUNCHES`: each thread launches a graph of its own on a stream of
// its own. HIP has four hardware queues, so threads share them.

#include "../hip/common.hpp"

#include <thread>
#include <vector>

int main(int argc, char** argv) {
  CHECK(argc != 4);
  const int count = std::atoi(argv[1]), kernels = std::atoi(argv[2]), launches = std::atoi(argv[3]);
  std::vector<std::pair<hipStream_t, hipGraphExec_t>> jobs(count);
  for (auto& [stream, executable] : jobs) {
    hipGraph_t graph;
    stream = new_stream();
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
    ticks(kernels, stream);
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  }
  std::vector<std::thread> threads;
  for (auto job : jobs) {
    threads.emplace_back([=] {
      for (int i = 0; i < launches; i++) CHECK(hipGraphLaunch(job.second, job.first));
      CHECK(hipStreamSynchronize(job.first));
    });
  }
  for (auto& thread : threads) thread.join();
  std::puts("done");
}
