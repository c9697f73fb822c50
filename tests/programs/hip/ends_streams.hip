// ends_streams WAY: waits for a stream's launches and ends it at once, many times over.

#include "common.hpp"

#include <cstring>
#include <thread>

static void work(hipStream_t stream) {
  ticks(50, stream);
  CHECK(hipStreamSynchronize(stream));
}

int main(int, char** argv) {
  for (int i = 0; i < 20; i++) {
    if (!std::strcmp(argv[1], "thread")) {
      std::thread(work, hipStreamPerThread).join();
    } else {
      hipStream_t stream = new_stream();
      work(stream);
      CHECK(std::strcmp(argv[1], "reset") ? hipStreamDestroy(stream) : hipDeviceReset());
    }
  }
}
