// Uses what HIP 7 added, on a created stream, and returns after waiting for an event.
// With an argument, it launches one kernel both in a graph and directly instead;
// with two, a host function and `tick` follow in the graph; with three, such a graph is built by nodes.

#include "common.hpp"

extern "C" KERNEL void tock(int* data) { *data -= 1; }

// Demanglers differ on how to spell its argument.
template <unsigned N>
KERNEL void sized(int* data) { *data += N; }

static void launch_in_graph_and_directly(bool calls_host) {
  hipStream_t stream = new_stream();
  hipGraph_t graph;
  hipGraphExec_t executable;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  sized<1><<<1, 64, 0, stream>>>(nullptr);
  if (calls_host) {
    CHECK(hipLaunchHostFunc(stream, [](void*) {}, nullptr));
    ticks(1, stream);
  }
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  CHECK(hipGraphLaunch(executable, stream));
  sized<1><<<1, 64, 0, stream>>>(nullptr);
}

static void launch_graph_of_nodes() {
  int* data = nullptr;
  void* arguments[] = {&data};
  hipKernelNodeParams first = {dim3(64), nullptr, reinterpret_cast<void*>(sized<1>), dim3(1), arguments, 0};
  hipKernelNodeParams last = first;
  last.func = reinterpret_cast<void*>(tick);
  hipHostNodeParams host = {[](void*) {}, nullptr};
  hipGraph_t graph;
  hipGraphNode_t nodes[3];
  hipGraphExec_t executable;
  CHECK(hipGraphCreate(&graph, 0));
  CHECK(hipGraphAddKernelNode(&nodes[0], graph, nullptr, 0, &first));
  CHECK(hipGraphAddHostNode(&nodes[1], graph, &nodes[0], 1, &host));
  CHECK(hipGraphAddKernelNode(&nodes[2], graph, &nodes[1], 1, &last));
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  hipStream_t stream = new_stream();
  CHECK(hipGraphLaunch(executable, stream));
  sized<1><<<1, 64, 0, stream>>>(nullptr);
}

int main(int argc, char**) {
  if (argc > 3) return launch_graph_of_nodes(), 0;
  if (argc > 1) return launch_in_graph_and_directly(argc > 2), 0;

  hipStream_t stream = new_stream();
  int* data = device_array<int>(1);
  void* arguments[] = {&data};

  hipLaunchConfig_t launch = {dim3(3, 2), dim3(64, 2), 1024, stream, nullptr, 0};
  CHECK(hipLaunchKernelExC(&launch, reinterpret_cast<void*>(tick), arguments));

  hipFunction_t function;
  CHECK(hipGetFuncBySymbol(&function, reinterpret_cast<void*>(tock)));
  HIP_LAUNCH_CONFIG driver_launch = {5, 1, 1, 128, 1, 1, 2048, stream, nullptr, 0};
  CHECK(hipDrvLaunchKernelEx(&driver_launch, function, arguments, nullptr));

  size_t sizes[] = {1000, 2000, 3000}, failed;
  void *to[3], *from[3];
  for (int i = 0; i < 3; i++) {
    to[i] = device_array<char>(sizes[i]);
    from[i] = device_array<char>(sizes[i]);
  }
  CHECK(hipMemcpyBatchAsync(to, from, sizes, 3, nullptr, nullptr, 0, &failed, stream));
  CHECK(hipStreamWriteValue32(stream, data, 1, 0));

  hipEvent_t event;
  CHECK(hipEventCreate(&event));
  CHECK(hipEventRecord(event, stream));
  CHECK(hipEventSynchronize(event));
}
