#include "copy/copy_ring.hpp"

#include "balance/budgets.hpp"

namespace idslb {

// At a given bit rate, short frames come many times as fast.
CopyRing::CopyRing(uint32_t mbufs) : entries_(size_t{8} * mbufs), mask_(entries_.size() - 1), held_(mbufs) {}

CopyRing::~CopyRing() {
    free_held(UINT64_MAX);
}

void CopyRing::exchange_positions() {
    if (std::exchange(known_published_, given_) != given_)
        published_.store(given_, std::memory_order_release);
    known_read_ = read_.load(std::memory_order_acquire);
    free_held(known_read_);
}

void CopyRing::free_held(uint64_t read) {
    std::array<rte_mbuf*, burst_size> mbufs;
    for (unsigned count = burst_size; count == burst_size;) {
        for (count = 0; count < burst_size && held_start_ != held_end_; ++held_start_) {
            const Held& held = held_[held_start_ & (held_.size() - 1)];
            if (held.until_read > read) break;
            prefetch_to_write(mbufs[count++] = held.mbuf);
        }
        if (count != 0) rte_pktmbuf_free_bulk(mbufs.data(), count);
    }
}

std::span<const CopyRing::Entry> CopyRing::unread(size_t most) const {
    const uint64_t read = read_.load(std::memory_order_relaxed);
    const std::span rest = std::span(entries_).subspan(read & mask_);
    return rest.first(std::min({most, rest.size(), published_.load(std::memory_order_acquire) - read}));
}

}  // namespace idslb
