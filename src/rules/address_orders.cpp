#include "rules/address_orders.hpp"

#include <bit>
#include <boost/unordered/unordered_flat_map.hpp>

namespace idslb {
namespace {

constexpr unsigned part_bits = 12;
constexpr size_t wide_part = size_t{1} << part_bits;  // for prefixes that span several others

size_t part_of(const Prefix& prefix) {
    const unsigned region = prefix.ipv6 ? 32 : 16;
    if (prefix.length < region) return wide_part;
    return (prefix.bits[0] >> (64 - region)) * 0x9e3779b97f4a7c15 >> (64 - part_bits);
}

template <typename Shared>
Shared& to_change(std::shared_ptr<Shared>& shared) {
    if (shared.use_count() != 1)
        shared = shared ? std::make_shared<Shared>(*shared) : std::make_shared<Shared>();
    return *shared;
}

}  // namespace

struct AddressOrders::Part {
    std::array<std::array<uint64_t, 3>, 2> lengths{};  // a bit for each, by family
    boost::unordered_flat_map<Prefix::Key, Entry> entries;

    void find_later(const Prefix& address, bool only_blocks, Entry& latest) const {
        for (unsigned word = 0; word < 3; ++word) {
            for (uint64_t left = lengths[address.ipv6 ? 1 : 0][word]; left != 0; left &= left - 1) {
                const auto found = entries.find(
                    address.shortened(static_cast<uint8_t>(64 * word + std::countr_zero(left))).key());
                if (found != entries.end() && found->second.serial > latest.serial &&
                    (found->second.blocks || !only_blocks))
                    latest = found->second;
            }
        }
    }
};

void AddressOrders::set(const Prefix& prefix, Entry entry) {
    Parts& parts = to_change(parts_);
    parts.resize(wide_part + 1);
    Part& part = to_change(parts[part_of(prefix)]);
    if (entry.serial != 0) {
        part.entries[prefix.key()] = entry;
        part.lengths[prefix.ipv6 ? 1 : 0][prefix.length / 64] |= 1ULL << (prefix.length % 64);
    } else {
        part.entries.erase(prefix.key());
        if (part.entries.empty()) parts[part_of(prefix)].reset();
    }
}

void AddressOrders::find_later(const FlowName& flow, bool only_blocks, Entry& latest) const {
    for (unsigned end = 0; parts_ && end < 2; ++end) {
        const Prefix address = Prefix::host(flow, end);
        for (const size_t index : {part_of(address), wide_part}) {
            if (const Part* part = (*parts_)[index].get()) part->find_later(address, only_blocks, latest);
        }
    }
}

}  // namespace idslb
