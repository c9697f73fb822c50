/* Kernels whose counts are known, in what OpenCL C and CUDA have in common. Groups have 256
 * work-items. No sum is ever -1, so the last lines only keep the compiler from dropping the work. */
#ifdef __CUDACC__
#define KERNEL extern "C" __global__
#define GLOBAL
#define LOCAL __shared__
#define ITEM (blockIdx.x * (size_t)blockDim.x + threadIdx.x)
#define LANE ((int)threadIdx.x)
#else
#define KERNEL kernel
#define GLOBAL global
#define LOCAL local
#define ITEM get_global_id(0)
#define LANE ((int)get_local_id(0))
#endif

#define THOUSAND_FMAS(x) _Pragma("unroll") for (int i = 0; i < 1000; i++) x = fma(x, 0.5f, seed)

KERNEL void copy(GLOBAL const float4 *in, GLOBAL float4 *out) { out[ITEM] = in[ITEM]; }

KERNEL void fma_loop(GLOBAL const float *in, GLOBAL float *out) {
    float seed = LANE, x = seed;
    THOUSAND_FMAS(x);
    if (x == -1.0f) out[0] = in[0];
}

/* The same, under another name for launches of four groups. */
KERNEL void few(GLOBAL const float *in, GLOBAL float *out) {
    float seed = LANE, x = seed;
    THOUSAND_FMAS(x);
    if (x == -1.0f) out[0] = in[0];
}

KERNEL void strided(GLOBAL const float *in, GLOBAL float *out) { out[ITEM] = in[ITEM * 32]; }

KERNEL void conflicts(GLOBAL const float *in, GLOBAL float *out) {
    LOCAL volatile float tile[256 * 32];
    float x = 0;
    for (int i = 0; i < 32; i++) tile[LANE * 32 + i] = i;
    for (int i = 0; i < 32; i++) x += tile[LANE * 32 + i];
    if (x == -1.0f) out[0] = in[0];
}

KERNEL void divergent(GLOBAL const float *in, GLOBAL float *out) {
    float seed = LANE, x = seed;
    if (LANE % 4 == 0) {
        THOUSAND_FMAS(x);
    }
    if (x == -1.0f) out[0] = in[0];
}
