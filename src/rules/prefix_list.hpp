// Arithmetic on lists of prefixes.
#pragma once

#include <span>
#include <vector>

#include "packet/prefix.hpp"

namespace idslb {

// What Prefix::parse() reads. A host has no length.
std::string format_prefix(const Prefix& prefix);

// Sorts it, and removes repeats.
void sort_prefixes(std::vector<Prefix>& prefixes);

// Addresses to take out of other lists.
class PrefixCutter {
public:
    explicit PrefixCutter(std::vector<Prefix> unwanted);

    // A network that holds unwanted addresses is replaced by the rest of it. The result is sorted. There
    // is none if it would have more than `most` entries.
    std::optional<std::vector<Prefix>> rest_of(std::span<const Prefix> prefixes, size_t most) const;

private:
    void add_rest_of(const Prefix& prefix, std::vector<Prefix>& rest) const;

    std::array<std::vector<Prefix>, 2> unwanted_;  // by family; sorted, and none inside another
};

}  // namespace idslb
