#pragma once

#include <rte_ring.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <memory>
#include <new>
#include <span>
#include <type_traits>

namespace idslb {

// As rte_ring_get_memsize_elem(), which DPDK 24.11 declares without C linkage.
template <typename Item>
size_t ring_bytes(unsigned size) {
    return RTE_CACHE_LINE_ROUNDUP(sizeof(rte_ring) + size * sizeof(Item));
}

// An rte_ring between two of the appliance's own threads, in memory that workers cannot reach.
template <typename Item>
class PrivateRing {
    static_assert(std::is_trivially_copyable_v<Item> && sizeof(Item) % 4 == 0);

public:
    // Holds one less than `size`, a power of two.
    explicit PrivateRing(unsigned size)
        : ring_(static_cast<rte_ring*>(std::aligned_alloc(RTE_CACHE_LINE_SIZE, ring_bytes<Item>(size)))) {
        if (!ring_ || rte_ring_init(ring_.get(), "private", size, RING_F_SP_ENQ | RING_F_SC_DEQ) != 0)
            throw std::bad_alloc();
    }

    // Both return how many they moved.
    unsigned push(std::span<const Item> items) {
        return rte_ring_sp_enqueue_burst_elem(ring_.get(), items.data(), sizeof(Item),
                                              static_cast<unsigned>(items.size()), nullptr);
    }
    unsigned pop(std::span<Item> items) {
        return rte_ring_sc_dequeue_burst_elem(ring_.get(), items.data(), sizeof(Item),
                                              static_cast<unsigned>(items.size()), nullptr);
    }

    bool push(const Item& item) { return push(std::span(&item, 1)) == 1; }
    // As rte_ring_count(), whose plain reads of the other thread's tail are a data race.
    unsigned size() const {
        const uint32_t pushed = __atomic_load_n(&ring_->prod.tail, __ATOMIC_RELAXED);
        const uint32_t popped = __atomic_load_n(&ring_->cons.tail, __ATOMIC_RELAXED);
        return std::min((pushed - popped) & ring_->mask, ring_->capacity);
    }
    unsigned capacity() const { return rte_ring_get_capacity(ring_.get()); }

private:
    struct Free {
        void operator()(rte_ring* ring) const { std::free(ring); }
    };
    std::unique_ptr<rte_ring, Free> ring_;
};

}  // namespace idslb
