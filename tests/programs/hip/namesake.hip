// Built once for each STEP: a kernel for modules, and a static one that `launch_STEP` launches.

#include <hip/hip_runtime_api.h>

#define JOIN(a, b) a##b
#define NAMED(a, b) JOIN(a, b)

#ifdef MODULE
extern "C" __attribute__((global)) void step(int* data) { *data += STEP; }
#else
static __attribute__((global)) void own_step(int* data) { *data += STEP; }

void NAMED(launch_, STEP)(hipStream_t stream) { own_step<<<1, 64, 0, stream>>>(nullptr); }
#endif
