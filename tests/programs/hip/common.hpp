// What the HIP test programs share.
//
// Plain clang builds them with no ROCm device library, hence the attribute spelt out below.

#pragma once

#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstdlib>

#define KERNEL __attribute__((global))

#define CHECK(call)                                                       \
  do {                                                                    \
    if (int status = (call)) {                                            \
      std::fprintf(stderr, "line %d: %s = %d\n", __LINE__, #call, status); \
      std::_Exit(1);                                                      \
    }                                                                     \
  } while (0)

extern "C" KERNEL void tick(int* data) { *data += 1; }

template <typename T>
T* device_array(size_t count) {
  void* memory;
  CHECK(hipMalloc(&memory, count * sizeof(T)));
  return static_cast<T*>(memory);
}

template <typename T>
T* pinned_array(size_t count) {
  void* memory;
  CHECK(hipHostMalloc(&memory, count * sizeof(T), 0));
  return static_cast<T*>(memory);
}

inline hipStream_t new_stream(unsigned flags = hipStreamNonBlocking) {
  hipStream_t stream;
  CHECK(hipStreamCreateWithFlags(&stream, flags));
  return stream;
}

// Each launch is 4 blocks of 64 threads.
inline void ticks(int count, hipStream_t stream = nullptr) {
  for (int i = 0; i < count; i++) tick<<<4, 64, 0, stream>>>(nullptr);
}
