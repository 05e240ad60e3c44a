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
constexpr size_t heap_bytes = size_t{2} << 30;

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

}  // namespace

void AddressSet::reserve_heap() {
    size_t size = heap_bytes + heap_page;
    void* start =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return;  // only a config with an address list will miss it
    std::align(heap_page, heap_bytes, start, size);
    madvise(start, heap_bytes, MADV_HUGEPAGE);
    rte_malloc_heap_create(heap_name);
    rte_malloc_heap_memory_add(heap_name, start, heap_bytes, nullptr, 0, heap_page);
}

AddressSet::AddressSet(const std::vector<Prefix>& prefixes) {
    static std::atomic<unsigned> serial;
    const std::string name = "addresses-" + std::to_string(serial++);
    rte_hash_parameters parameters{};
    parameters.name = name.c_str();
    parameters.entries = static_cast<uint32_t>(prefixes.size() + 64);
    parameters.key_len = sizeof(Key);
    parameters.socket_id = rte_malloc_heap_get_socket(heap_name);
    parameters.extra_flag = RTE_HASH_EXTRA_FLAGS_EXT_TABLE;  // so that no insert can fail
    table_ = rte_hash_create(&parameters);
    if (table_ == nullptr)
        throw InputError("the address lists do not fit in the 2 GiB that is kept for them. Shorten them");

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
