// An HSA tool that treats queues as rocprofiler-sdk's queue controller does, and counts the kernels
// that it sees. Unless ROCPROFILER_QUEUE_INTERPOSITION is 0 it does as the SDK of 2026 does while
// torch.profiler runs: it makes plain queues, keeps the write index of every queue to itself, and
// hands that over only when a hardware doorbell is rung.
#define AMD_INTERNAL_BUILD
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_api_trace.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>

namespace {

CoreApiTable rocr_core;
AmdExtTable rocr;
std::set<hsa_queue_t *> known;
std::atomic<unsigned> kernels;
bool plain;
std::mutex lock;
std::map<const hsa_queue_t *, uint64_t> write_indices;

uint64_t reserve(const hsa_queue_t *queue, uint64_t slots) {
    std::lock_guard<std::mutex> held(lock);
    return (write_indices[queue] += slots) - slots;
}

void store(hsa_signal_t signal, hsa_signal_value_t value) {
    const auto *fields = reinterpret_cast<const amd_signal_t *>(signal.handle);
    if (fields->kind == AMD_SIGNAL_KIND_DOORBELL) {
        std::lock_guard<std::mutex> held(lock);
        const auto index = write_indices.find(reinterpret_cast<const hsa_queue_t *>(fields->queue_ptr));
        if (index != write_indices.end()) rocr_core.hsa_queue_store_write_index_screlease_fn(index->first, index->second);
    }
    rocr_core.hsa_signal_store_screlease_fn(signal, value);
}

void count(const void *packets, uint64_t number, uint64_t, void *, hsa_amd_queue_intercept_packet_writer write) {
    for (uint64_t i = 0; i < number; i++) {
        uint8_t type = static_cast<const hsa_kernel_dispatch_packet_t *>(packets)[i].header;
        kernels += type == HSA_PACKET_TYPE_KERNEL_DISPATCH;
    }
    write(packets, number);
}

hsa_status_t create(hsa_agent_t agent, uint32_t size, uint32_t type, void (*on_error)(hsa_status_t, hsa_queue_t *, void *),
                    void *data, uint32_t private_size, uint32_t group_size, hsa_queue_t **queue) {
    auto make = plain ? rocr_core.hsa_queue_create_fn : rocr.hsa_amd_queue_intercept_create_fn;
    hsa_status_t status = make(agent, size, type, on_error, data, private_size, group_size, queue);
    if (status != HSA_STATUS_SUCCESS) return status;
    known.insert(*queue);
    return plain ? status : rocr.hsa_amd_queue_intercept_register_fn(*queue, count, nullptr);
}

// It reports success for a queue that it does not know, and destroys nothing.
hsa_status_t destroy(hsa_queue_t *queue) {
    return known.erase(queue) ? rocr_core.hsa_queue_destroy_fn(queue) : HSA_STATUS_SUCCESS;
}

}  // namespace

extern "C" bool OnLoad(HsaApiTable *root, uint64_t, uint64_t, const char *const *) {
    rocr_core = *root->core_;
    rocr = *root->amd_ext_;
    root->core_->hsa_queue_create_fn = create;
    root->core_->hsa_queue_destroy_fn = destroy;
    const char *interposition = getenv("ROCPROFILER_QUEUE_INTERPOSITION");
    plain = interposition == nullptr || strcmp(interposition, "0") != 0;
    if (plain) {
        root->core_->hsa_queue_add_write_index_screlease_fn = reserve;
        root->core_->hsa_signal_store_screlease_fn = store;
    }
    return true;
}

extern "C" void OnUnload() { printf("sdk saw %u kernels and has %zu queues left\n", kernels.load(), known.size()); }
