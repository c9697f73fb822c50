/* Checks the effect of HIP's copies and fills, linear and pitched. */
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) check((call) == hipSuccess, #call)

enum { SIZE = 3 << 20, PITCH = 1024 };
static unsigned char model[SIZE], seen[SIZE];

static void check(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "failed: %s\n", what);
        exit(1);
    }
}

static void expect(const void *buffer, const char *what) {
    CHECK(hipMemcpy(seen, buffer, SIZE, hipMemcpyDeviceToHost));
    check(memcmp(seen, model, SIZE) == 0, what);
}

int main(void) {
    unsigned char *first, *second, *pinned;
    CHECK(hipMalloc((void **)&first, SIZE));
    CHECK(hipMalloc((void **)&second, SIZE));
    CHECK(hipHostMalloc((void **)&pinned, SIZE, 0));
    for (size_t i = 0; i < SIZE; i++)
        pinned[i] = model[i] = (unsigned char)(i * 2654435761u >> 13);

    /* Enough commands to wrap the rings. */
    for (size_t i = 0; i < 20000; i++)
        CHECK(hipMemcpyAsync(first, pinned, 32 << 10, hipMemcpyHostToDevice, NULL));
    CHECK(hipMemcpy(first, model, SIZE, hipMemcpyHostToDevice));
    CHECK(hipMemcpy(second, first, SIZE, hipMemcpyDeviceToDevice));
    expect(second, "copies");

    CHECK(hipMemset(second + 3, 0x5a, 100001));
    memset(model + 3, 0x5a, 100001);
    expect(second, "a fill");

    CHECK(hipMemset2D(second + 64, PITCH, 0x77, 200, 9));
    CHECK(hipMemcpy2D(second + 512, PITCH, pinned + 16, 256, 128, 7, hipMemcpyHostToDevice));
    for (size_t row = 0; row < 9; row++)
        memset(model + 64 + row * PITCH, 0x77, 200);
    for (size_t row = 0; row < 7; row++)
        memcpy(model + 512 + row * PITCH, pinned + 16 + row * 256, 128);
    expect(second, "a pitched fill and copy");
}
