/* A library whose constructor uses HIP, which is before a preloaded library's constructors run. */

#include <hip/hip_runtime_api.h>
#include <stdlib.h>

__attribute__((constructor)) static void fill(void) {
    void *memory;
    if (hipMalloc(&memory, 256) != hipSuccess || hipMemsetAsync(memory, 0, 256, NULL) != hipSuccess)
        abort();
}
