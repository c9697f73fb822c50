// namesakes FIRST SECOND
//
// Launches kernels that share their names (see namesake.hip): `step` of the first code object three
// times and of the second once, and the two `own_step` once and twice. `tick` is one kernel, which
// is launched by a graph first and then directly.

#include "common.hpp"

#include <vector>

void launch_1(hipStream_t), launch_2(hipStream_t);

static void launch_and_unload(hipModule_t module) {
  hipFunction_t function;
  int* data = nullptr;
  void* arguments[] = {&data};
  CHECK(hipModuleGetFunction(&function, module, "step"));
  CHECK(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 512, nullptr, arguments, nullptr));
  CHECK(hipDeviceSynchronize());
  CHECK(hipModuleUnload(module));
}

int main(int argc, char** argv) {
  CHECK(argc != 3);
  hipModule_t module;
  for (const char* path : {argv[1], argv[2], argv[1]}) {
    CHECK(hipModuleLoad(&module, path));
    launch_and_unload(module);
  }
  std::vector<char> image(1 << 20, 7);
  std::FILE* file = std::fopen(argv[1], "rb");
  CHECK(!file || std::fread(image.data(), 1, image.size(), file) == 0);
  CHECK(hipModuleLoadData(&module, image.data()));
  launch_and_unload(module);

  hipStream_t stream = new_stream();
  for (auto launch : {launch_1, launch_2, launch_2}) launch(stream);

  hipGraph_t graph;
  hipGraphExec_t executable;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  ticks(2, stream);
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  CHECK(hipGraphLaunch(executable, stream));
  CHECK(hipStreamDestroy(stream));
  ticks(1);
}
