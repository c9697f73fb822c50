// What Rust calls to reach the runtime's Memory. cxx has no `void *`, so addresses are bytes.
#pragma once

#include <wavemeter/perfcounter.hpp>

namespace wavemeter::bridge {

class RuntimeMemory {
public:
    explicit RuntimeMemory(std::unique_ptr<Memory> memory) : memory_(std::move(memory)) {}

    uint8_t *allocate(size_t bytes, bool executable) const noexcept {
        return static_cast<uint8_t *>(memory_ ? memory_->Allocate(bytes, executable) : nullptr);
    }
    void free(uint8_t *address, size_t bytes) const noexcept { memory_->Free(address, bytes); }

private:
    std::unique_ptr<Memory> memory_;
};

}  // namespace wavemeter::bridge
