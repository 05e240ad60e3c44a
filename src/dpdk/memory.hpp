#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "base/pinned.hpp"

struct rte_mempool;
struct rte_memzone;

namespace idslb {

// What EAL has mapped and nothing uses yet, on all nodes.
uint64_t free_heap_bytes();

// Zeroed hugepage memory, which workers see too.
class Memzone : Pinned {
public:
    Memzone(const std::string& name, size_t size, int node);
    ~Memzone();

    std::span<std::byte> bytes() const;

private:
    const rte_memzone* zone_;
};

// Each mbuf holds a whole frame, so that nothing is ever chained.
class Pool : Pinned {
public:
    Pool(const std::string& name, uint32_t count, uint32_t cache, uint32_t max_frame, int node);
    ~Pool();

    rte_mempool* get() const { return pool_; }
    uint32_t size() const;
    uint32_t in_use() const;
    int node() const;

private:
    rte_mempool* pool_;
};

}  // namespace idslb
