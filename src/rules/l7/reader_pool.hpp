#pragma once

#include <vector>

#include "rules/l7/flow_reader.hpp"

namespace idslb {

// One thread's FlowReaders. When all are taken, they change hands in turn.
class ReaderPool {
public:
    static constexpr uint16_t capacity = 2048;

    explicit ReaderPool(unsigned thread) : tools{thread} {
        for (uint16_t slot = capacity; slot != 0; --slot) free_.push_back(slot - 1);
    }

    FlowReader& take(uint32_t flow, uint16_t& slot) {
        if (free_.empty()) {
            slot = hand_++ % capacity;
        } else {
            slot = free_.back();
            free_.pop_back();
        }
        owners_[slot] = flow;
        return readers_[slot];
    }
    FlowReader* find(uint32_t flow, uint16_t slot) {
        return owners_[slot] == flow ? &readers_[slot] : nullptr;
    }
    void give_back(uint16_t slot) {
        owners_[slot] = nobody;
        free_.push_back(slot);
    }

    ReadingTools tools;

private:
    static constexpr uint32_t nobody = UINT32_MAX;

    std::unique_ptr<FlowReader[]> readers_ = std::make_unique_for_overwrite<FlowReader[]>(capacity);
    std::vector<uint32_t> owners_ = std::vector<uint32_t>(capacity, nobody);
    std::vector<uint16_t> free_;
    uint16_t hand_ = 0;
};

}  // namespace idslb
