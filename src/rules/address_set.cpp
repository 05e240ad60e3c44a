#include "rules/address_set.hpp"

#include <bit>
#include <boost/unordered/unordered_flat_set.hpp>

namespace idslb {
namespace {

unsigned region_length(const Prefix& prefix) {
    return prefix.ipv6 ? 32 : 16;
}

uint16_t region_of(const Prefix& prefix) {
    return static_cast<uint16_t>(prefix.bits[0] >> 48 ^ (prefix.ipv6 ? prefix.bits[0] >> 32 : 0));
}

}  // namespace

struct AddressSet::Table : boost::unordered_flat_set<Prefix::Key> {};

AddressSet::AddressSet(const std::vector<Prefix>& prefixes) : table_(std::make_unique<Table>()) {
    table_->reserve(prefixes.size());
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
        table_->insert(prefix.key());
    }
}

AddressSet::~AddressSet() = default;

bool AddressSet::has(const Prefix& address) const {
    const Family& family = families_[address.ipv6 ? 1 : 0];
    if (family.everything) return true;
    Lengths lengths = family.by_region[region_of(address)];
    lengths[0] |= family.wider_than_regions;
    for (unsigned half = 0; half < 2; ++half) {
        for (uint64_t left = lengths[half]; left != 0; left &= left - 1) {
            if (table_->contains(
                    address.shortened(static_cast<uint8_t>(64 * half + std::countr_zero(left) + 1)).key()))
                return true;
        }
    }
    return false;
}

}  // namespace idslb
