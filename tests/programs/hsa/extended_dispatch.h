/* AMD's extended dispatch packet, which the headers of ROCm 7.2 do not have yet. */
#ifndef EXTENDED_DISPATCH_H
#define EXTENDED_DISPATCH_H

#include <hsa/hsa.h>

enum { EXTENDED_DISPATCH = 3 };

typedef struct {
    uint16_t header;
    uint8_t format, setup;
    uint16_t workgroup[3], reserved;
    uint32_t clusters_x;
    uint16_t clusters_y, clusters_z;
    uint8_t cluster_size[3], hint;
    uint32_t private_segment_size, group_segment_size;
    uint64_t kernel_object;
    void *kernarg_address;
    hsa_signal_t dependency, completion_signal;
} extended_dispatch;

typedef union {
    hsa_kernel_dispatch_packet_t plain;
    hsa_barrier_and_packet_t barrier;
    extended_dispatch extended;
    uint32_t first_word;
} any_packet;

#endif
