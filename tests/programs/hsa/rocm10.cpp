// Makes ROCr 7.2 look like ROCm 10's, as far as a tool can tell. It follows AMD's sources of August
// 2026, and is both preloaded and the first of HSA_TOOLS_LIB.
//
// - The AMD table has hsa_amd_queue_create at byte 704, and every queue is made with it.
// - Extended dispatch packets run: they are lowered just before the hardware.
//
// ROCM10=version-2 uses descriptors of a version that does not exist yet, and ROCM10=unhooked makes
// queues by a way that no tool knows.
#define AMD_INTERNAL_BUILD
#include <hsa/hsa_api_trace.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "extended_dispatch.h"

namespace {

using ErrorCallback = void (*)(hsa_status_t, hsa_queue_t *, void *);

struct Descriptor {
    uint16_t version, flags;
    uint8_t engine;
    uint32_t ring_bytes, priority;
    ErrorCallback on_error;
    void *data;
    hsa_queue_t *queue;
    const uint32_t *cu_mask;
    uint32_t type, private_segment_size, cu_mask_bits, reserved[9];
};
static_assert(sizeof(Descriptor) == 96 && offsetof(Descriptor, queue) == 32);

CoreApiTable rocr_core;
AmdExtTable rocr;
hsa_queue_t copy_queue, *prioritised, *masked;

hsa_status_t set_priority(hsa_queue_t *queue, hsa_amd_queue_priority_t priority) {
    if (priority == HSA_AMD_QUEUE_PRIORITY_LOW) prioritised = queue;
    return rocr.hsa_amd_queue_set_priority_fn(queue, priority);
}

hsa_status_t set_mask(const hsa_queue_t *queue, uint32_t bits, const uint32_t *mask) {
    if (bits == 32 && *mask == 0xff) masked = const_cast<hsa_queue_t *>(queue);
    return rocr.hsa_amd_queue_cu_set_mask_fn(queue, bits, mask);
}

hsa_status_t create_queues(hsa_agent_t agent, Descriptor *descriptors, uint32_t count) {
    for (Descriptor *asked = descriptors; asked < descriptors + count; asked++) {
        asked->queue = &copy_queue;
        if (asked->engine != 0) continue;
        hsa_status_t status = rocr_core.hsa_queue_create_fn(
            agent, asked->ring_bytes / 64, asked->type, asked->on_error, asked->data,
            asked->private_segment_size, UINT32_MAX, &asked->queue);
        if (status != HSA_STATUS_SUCCESS) return status;
        set_priority(asked->queue, hsa_amd_queue_priority_t(asked->priority));
        set_mask(asked->queue, asked->cu_mask_bits, asked->cu_mask);
    }
    return HSA_STATUS_SUCCESS;
}

struct {
    AmdExtTable old;
    char newer_entries[704 - sizeof(AmdExtTable)];
    decltype(create_queues) *create;
} table;
static_assert(sizeof table == 712);

void lower(const void *packets, uint64_t count, uint64_t, void *, hsa_amd_queue_intercept_packet_writer write) {
    std::vector<any_packet> out;
    for (uint64_t i = 0; i < count; i++) {
        any_packet packet = static_cast<const any_packet *>(packets)[i];
        const extended_dispatch asked = packet.extended;
        if ((asked.header & 0xff) == HSA_PACKET_TYPE_VENDOR_SPECIFIC && asked.format == EXTENDED_DISPATCH) {
            any_packet wait{};
            wait.barrier.header = HSA_PACKET_TYPE_BARRIER_AND;
            wait.barrier.dep_signal[0] = asked.dependency;
            out.push_back(wait);
            packet.plain.header = asked.header | HSA_PACKET_TYPE_KERNEL_DISPATCH;
            packet.plain.setup = asked.setup;
            packet.plain.grid_size_x = asked.clusters_x * asked.cluster_size[0] * asked.workgroup[0];
            packet.plain.grid_size_y = asked.clusters_y * asked.cluster_size[1] * asked.workgroup[1];
            packet.plain.grid_size_z = asked.clusters_z * asked.cluster_size[2] * asked.workgroup[2];
            packet.plain.reserved2 = 0;
        }
        out.push_back(packet);
    }
    write(out.data(), out.size());
}

// The interceptor that is registered first runs last.
hsa_status_t intercept_create(hsa_agent_t agent, uint32_t size, uint32_t type, ErrorCallback on_error, void *data,
                              uint32_t private_size, uint32_t group_size, hsa_queue_t **queue) {
    hsa_status_t status =
        rocr.hsa_amd_queue_intercept_create_fn(agent, size, type, on_error, data, private_size, group_size, queue);
    return status == HSA_STATUS_SUCCESS ? rocr.hsa_amd_queue_intercept_register_fn(*queue, lower, nullptr) : status;
}

bool mode_is(const char *name) {
    const char *mode = getenv("ROCM10");
    return mode && strcmp(mode, name) == 0;
}

}  // namespace

extern "C" bool OnLoad(HsaApiTable *root, uint64_t, uint64_t, const char *const *) {
    rocr_core = *root->core_;
    rocr = *root->amd_ext_;
    root->amd_ext_->hsa_amd_queue_set_priority_fn = set_priority;
    root->amd_ext_->hsa_amd_queue_cu_set_mask_fn = set_mask;
    table.old = *root->amd_ext_;
    table.old.version.minor_id = sizeof table;
    table.old.hsa_amd_queue_intercept_create_fn = intercept_create;
    table.create = create_queues;
    root->amd_ext_ = &table.old;
    return true;
}

// Asks for a copy queue and a compute queue at once, and checks that each is what was asked for.
hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, uint32_t type, ErrorCallback on_error, void *data,
                              uint32_t private_size, uint32_t, hsa_queue_t **queue) {
    const uint32_t mask = 0xff;
    const uint16_t version = mode_is("version-2") ? 2 : 1, ring_in_device_memory = 1;
    Descriptor asked[2] = {{}, {version, ring_in_device_memory, 0, size * 64, HSA_AMD_QUEUE_PRIORITY_LOW,
                                on_error, data, nullptr, &mask, type, private_size, 32, {}}};
    asked[0].version = version;
    asked[0].engine = 1;
    hsa_status_t status = (mode_is("unhooked") ? create_queues : table.create)(agent, asked, 2);
    *queue = asked[1].queue;
    if (status != HSA_STATUS_SUCCESS) return status;
    if (asked[0].queue != &copy_queue || *queue != prioritised || *queue != masked || (*queue)->size != size) abort();
    fputs("rocm10: made a queue\n", stderr);
    return status;
}
