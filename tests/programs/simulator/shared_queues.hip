// Eight threads copy and launch on four hardware queues, so they ring doorbells out of order.

#include "../hip/common.hpp"

#include <thread>
#include <vector>

int main() {
  constexpr size_t bytes = 4096;
  std::vector<std::thread> threads;
  for (int n = 0; n < 8; n++) {
    threads.emplace_back([stream = new_stream(), device = device_array<char>(bytes), host = pinned_array<char>(bytes)] {
      for (int round = 0; round < 25; round++) {
        CHECK(hipMemcpyAsync(device, host, bytes, hipMemcpyHostToDevice, stream));
        ticks(1, stream);
        CHECK(hipStreamSynchronize(stream));
      }
    });
  }
  for (auto& thread : threads) thread.join();
}
