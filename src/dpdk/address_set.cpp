#include "dpdk/address_set.hpp"

#include <rte_hash.h>
#include <rte_malloc.h>
#include <sys/mman.h>

#include <atomic>
#include <bit>
#include <memory>

#include "base/error.hpp"

namespace idslb {

namespace {

constexpr const char* heap_name = "address-lists";
constexpr size_t heap_page = size_t{2} << 20;
constexpr size_t max_bytes_per_prefix = 96;

std::atomic<bool> may_grow = true;

using Key = std::array<uint64_t, 3>;

Key key_of(const Prefix& prefix) {
    return {prefix.bits[0], prefix.bits[1], prefix.length + (prefix.ipv6 ? 256U : 0)};
}

unsigned region_length(const Prefix& prefix) {
    return prefix.ipv6 ? 32 : 16;
}

uint16_t region_of(const Prefix& prefix) {
    return static_cast<uint16_t>(prefix.bits[0] >> 48 ^ (prefix.ipv6 ? prefix.bits[0] >> 32 : 0));
}

// Returns the heap's socket id. It gets twice the need, so that a reload finds room.
int make_room(size_t prefixes) {
    static const int socket = (rte_malloc_heap_create(heap_name), rte_malloc_heap_get_socket(heap_name));
    const size_t needed = prefixes * max_bytes_per_prefix + heap_page / 2;
    rte_malloc_socket_stats heap{};
    if (rte_malloc_get_socket_stats(socket, &heap) == 0 && heap.greatest_free_size >= needed) return socket;
    if (!may_grow)
        throw InputError(
            "the address lists need more memory, and none can be added since a worker died as it attached. "
            "Restart the appliance");

    const size_t size = RTE_ALIGN_CEIL(std::max(2 * needed, heap.heap_totalsz_bytes / 2), heap_page);
    void* start = std::aligned_alloc(heap_page, size);
    if (start != nullptr) madvise(start, size, MADV_HUGEPAGE);
    if (rte_malloc_heap_memory_add(heap_name, start, size, nullptr, 0, heap_page) != 0) std::free(start);
    return socket;
}

}  // namespace

void AddressSet::forbid_growth() {
    may_grow = false;
}

AddressSet::AddressSet(const std::vector<Prefix>& prefixes) {
    static std::atomic<unsigned> serial;
    const std::string name = "addresses-" + std::to_string(serial++);
    rte_hash_parameters parameters{};
    parameters.name = name.c_str();
    parameters.entries = static_cast<uint32_t>(prefixes.size() + 64);
    parameters.key_len = sizeof(Key);
    parameters.socket_id = make_room(prefixes.size());
    parameters.extra_flag = RTE_HASH_EXTRA_FLAGS_EXT_TABLE;  // so that no insert can fail
    table_ = rte_hash_create(&parameters);
    if (table_ == nullptr) throw InputError("there is no memory for the address lists. Shorten them");

    for (const Prefix& prefix : prefixes) {
        Family& family = families_[prefix.ipv6 ? 1 : 0];
        if (prefix.length == 0) {
            family.everything = true;
            continue;
        }
        const unsigned bit = prefix.length - 1U;
        (prefix.length < region_length(prefix) ? family.wider_than_regions
                                               : family.by_region[region_of(prefix)][bit / 64]) |=
            1ULL << (bit % 64);
        rte_hash_add_key(table_, key_of(prefix).data());
    }
}

AddressSet::~AddressSet() {
    rte_hash_free(table_);
}

bool AddressSet::has(const Prefix& address) const {
    const Family& family = families_[address.ipv6 ? 1 : 0];
    if (family.everything) return true;
    Lengths lengths = family.by_region[region_of(address)];
    lengths[0] |= family.wider_than_regions;
    for (unsigned half = 0; half < 2; ++half) {
        std::array<Key, RTE_HASH_LOOKUP_BULK_MAX> keys;
        std::array<const void*, RTE_HASH_LOOKUP_BULK_MAX> pointers;
        unsigned count = 0;
        for (uint64_t left = lengths[half]; left != 0; left &= left - 1, ++count) {
            keys[count] =
                key_of(address.shortened(static_cast<uint8_t>(64 * half + std::countr_zero(left) + 1)));
            pointers[count] = &keys[count];
        }
        std::array<void*, RTE_HASH_LOOKUP_BULK_MAX> unused;
        uint64_t found = 0;
        if (count != 0 &&
            rte_hash_lookup_bulk_data(table_, pointers.data(), count, &found, unused.data()) > 0)
            return true;
    }
    return false;
}

bool AddressSet::has_either(const FlowName& flow) const {
    return has(Prefix::host(flow, 0)) || has(Prefix::host(flow, 1));
}

}  // namespace idslb
