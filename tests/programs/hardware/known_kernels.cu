// The first three kernels of known_kernels.c, for Nsight Compute, which does not see OpenCL.
#include "kernels.h"

int main() {
    float4 *in, *out;
    cudaMalloc(&in, 1 << 30);
    cudaMalloc(&out, 1 << 30);
    cudaMemset(in, 1, 1 << 30);
    copy<<<1 << 18, 256>>>(in, out);
    fma_loop<<<1 << 18, 256>>>(&in->x, &out->x);
    few<<<4, 256>>>(&in->x, &out->x);
    return cudaDeviceSynchronize();
}
