// Submitting the engine's packets. This is the only header that needs ROCr's.
#pragma once

#include <hsa/hsa.h>

#include <cstring>
#include <thread>

#include "perfcounter.hpp"

namespace wavemeter {

// Writes the packets to consecutive slots and rings once. Other threads may use the queue too.
inline void WritePackets(hsa_queue_t *queue, const Packets &packets) noexcept {
    if (packets.count == 0) return;
    const uint64_t first = hsa_queue_add_write_index_screlease(queue, packets.count);
    const uint64_t last = first + packets.count - 1;
    while (last - hsa_queue_load_read_index_scacquire(queue) >= queue->size) {
        std::this_thread::yield();
    }
    // The GPU may take a packet as soon as its header is valid, so the first 32 bits go last. The
    // first packet goes last too, because on gfx8 the slots after it are only its body.
    for (size_t i = packets.count; i-- > 0;) {
        uint32_t words[sizeof(Packet) / sizeof(uint32_t)];
        std::memcpy(words, &packets.slots[i], sizeof words);
        auto *slot = static_cast<decltype(words) *>(queue->base_address)[(first + i) % queue->size];
        std::memcpy(slot + 1, words + 1, sizeof words - sizeof words[0]);
        __atomic_store_n(slot, words[0], __ATOMIC_RELEASE);
    }
    hsa_signal_store_screlease(queue->doorbell_signal, static_cast<hsa_signal_value_t>(last));
}

}  // namespace wavemeter
