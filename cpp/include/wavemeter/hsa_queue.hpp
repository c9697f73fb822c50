// Submitting the engine's packets. This is the only header that needs ROCr's.
#pragma once

// A runtime that loads ROCr itself may have taken this header from another folder.
#ifndef HSA_RUNTIME_INC_HSA_H_
#include <hsa/hsa.h>
#endif

#include <atomic>
#include <cstring>
#include <thread>

#include "perfcounter.hpp"

namespace wavemeter {

namespace detail {
// A ring in the GPU's memory is write-combined, and there a release does not keep stores in order.
inline void StoreFence() noexcept {
#ifdef __x86_64__
    __builtin_ia32_sfence();
#endif
    std::atomic_thread_fence(std::memory_order_release);
}

struct LinkedCalls {
    static constexpr auto Reserve = hsa_queue_add_write_index_screlease;
    static constexpr auto ReadIndex = hsa_queue_load_read_index_scacquire;
    static constexpr auto Ring = hsa_signal_store_screlease;
};
}  // namespace detail

// WritePackets for a runtime that does not link to ROCr. `Calls` has three static functions:
// Reserve, ReadIndex and Ring, which do what those of detail::LinkedCalls do.
template <typename Calls>
void WritePacketsWith(hsa_queue_t *queue, const Packets &packets) noexcept {
    if (packets.count == 0) return;
    const uint64_t first = Calls::Reserve(queue, packets.count);
    const uint64_t last = first + packets.count - 1;
    while (last - Calls::ReadIndex(queue) >= queue->size) {
        std::this_thread::yield();
    }
    // The GPU may take a packet as soon as its header is valid, so the first 32 bits go last. The
    // first packet goes last too, because on gfx8 the slots after it are only its body.
    for (size_t i = packets.count; i-- > 0;) {
        uint32_t words[sizeof(Packet) / sizeof(uint32_t)];
        std::memcpy(words, &packets.slots[i], sizeof words);
        auto *slot = static_cast<decltype(words) *>(queue->base_address)[(first + i) % queue->size];
        std::memcpy(slot + 1, words + 1, sizeof words - sizeof words[0]);
        detail::StoreFence();
        __atomic_store_n(slot, words[0], __ATOMIC_RELEASE);
    }
    detail::StoreFence();
    Calls::Ring(queue->doorbell_signal, static_cast<hsa_signal_value_t>(last));
}

// Writes the packets to consecutive slots and rings once. Other threads may use the queue too.
inline void WritePackets(hsa_queue_t *queue, const Packets &packets) noexcept {
    WritePacketsWith<detail::LinkedCalls>(queue, packets);
}

}  // namespace wavemeter
