#include "dpdk/memory.hpp"

#include <rte_lcore.h>
#include <rte_malloc.h>
#include <rte_mbuf.h>
#include <rte_mbuf_pool_ops.h>
#include <rte_memzone.h>

#include <algorithm>
#include <cstring>

#include "balance/memory_plan.hpp"
#include "dpdk/hugepages.hpp"

namespace idslb {

static_assert(RTE_PKTMBUF_HEADROOM == 128 && sizeof(rte_mbuf) == 128, "MemoryPlan counts on these");

uint64_t free_heap_bytes() {
    uint64_t bytes = 0;
    for (unsigned i = 0; i < rte_socket_count(); ++i) {
        rte_malloc_socket_stats heap{};
        rte_malloc_get_socket_stats(rte_socket_id_by_idx(i), &heap);
        bytes += heap.heap_freesz_bytes;
    }
    return bytes;
}

Memzone::Memzone(const std::string& name, size_t size, int node)
    : zone_(rte_memzone_reserve(name.c_str(), size, node, 0)) {
    if (zone_ == nullptr) throw_no_hugepages(name, size, node);
    std::memset(zone_->addr, 0, size);
}

Memzone::~Memzone() {
    rte_memzone_free(zone_);
}

std::span<std::byte> Memzone::bytes() const {
    return {static_cast<std::byte*>(zone_->addr), zone_->len};
}

Pool::Pool(const std::string& name, uint32_t count, uint32_t cache, uint32_t max_frame, int node)
    : pool_(rte_mempool_create_empty(name.c_str(), count, sizeof(rte_mbuf) + MemoryPlan::data_room(max_frame),
                                     cache, sizeof(rte_pktmbuf_pool_private), node, 0)) {
    // An mbuf can declare 64 KiB at most. Only capture files hold longer frames, and no driver sees those.
    rte_pktmbuf_pool_private layout{};
    layout.mbuf_data_room_size =
        static_cast<uint16_t>(std::min<uint32_t>(MemoryPlan::data_room(max_frame), UINT16_MAX));
    if (pool_ != nullptr && rte_mempool_set_ops_byname(pool_, rte_mbuf_best_mempool_ops(), nullptr) == 0) {
        rte_pktmbuf_pool_init(pool_, &layout);
        if (rte_mempool_populate_default(pool_) >= 0) {
            rte_mempool_obj_iter(pool_, rte_pktmbuf_init, nullptr);
            return;
        }
    }
    rte_mempool_free(pool_);
    throw_no_hugepages("packet buffers", MemoryPlan::pool_bytes(count, max_frame), node);
}

Pool::~Pool() {
    rte_mempool_free(pool_);
}

uint32_t Pool::size() const {
    return pool_->size;
}

uint32_t Pool::in_use() const {
    return rte_mempool_in_use_count(pool_);
}

int Pool::node() const {
    return pool_->socket_id;
}

}  // namespace idslb
