#include "rules/address_line.hpp"

#include <fmt/core.h>

#include <bit>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace idslb {
namespace {

std::optional<Prefix> single_address(std::string_view text) {
    return text.find('/') == std::string_view::npos ? Prefix::parse(text) : std::nullopt;
}

uint32_t as_ipv4(const Prefix& address) {
    return static_cast<uint32_t>(address.bits[0] >> 32);
}

// No host has such an address, so it is no second entry.
bool is_meant_as_mask(const Prefix& address) {
    return !address.ipv6 && (as_ipv4(address) >> 24 == 255 || as_ipv4(address) >> 24 == 0);
}

Prefix with_mask(const Prefix& address, const Prefix& written, std::string_view text) {
    const uint32_t mask = as_ipv4(written);
    // A netmask of 0 is a wildcard mask for one host, and the other way round. A range may end at the top.
    if (mask == 0 || mask == UINT32_MAX) {
        if (as_ipv4(address) << (mask == 0 ? 8 : 24) != 0) return address;
        throw InputError(
            fmt::format("{} could mean one host or many. Write a length, such as /32 or /0", text));
    }
    const uint32_t network = mask >> 31 != 0 ? mask : ~mask;
    if (std::countl_one(network) != std::popcount(network))
        throw InputError(fmt::format("{} is not a netmask or a wildcard mask: its bits have gaps", text));
    return address.shortened(static_cast<uint8_t>(std::popcount(network)));
}

void add_range(const Prefix& first, const Prefix& last, std::vector<Prefix>& prefixes) {
    if (first.ipv6 != last.ipv6 || first.bits > last.bits)
        throw InputError("a range must go from a lower address to a higher one of the same family");
    // Halves the whole space until each part lies within the range or outside it.
    std::vector<Prefix> parts{first.shortened(0)};
    while (!parts.empty()) {
        const Prefix part = parts.back();
        parts.pop_back();
        const Ipv6Address whole = Prefix::mask(first.length);
        const Ipv6Address fixed = Prefix::mask(part.length);
        const Ipv6Address end{part.bits[0] | (whole[0] & ~fixed[0]), part.bits[1] | (whole[1] & ~fixed[1])};
        if (end < first.bits || part.bits > last.bits) continue;
        if (part.bits >= first.bits && end <= last.bits) {
            prefixes.push_back(part);
            continue;
        }
        const auto longer = static_cast<uint8_t>(part.length + 1);
        parts.push_back(Prefix{end, longer, part.ipv6}.shortened(longer));
        parts.push_back(part.shortened(longer));
    }
}

// A range may have blanks on either side of its dash.
std::string take_entry(std::span<const std::string_view>& fields) {
    std::string entry;
    do {
        entry += fields.front();
        fields = fields.subspan(1);
    } while (!fields.empty() && (entry.ends_with('-') || fields.front().starts_with('-')) &&
             single_address(std::string_view(entry).substr(0, entry.find('-'))) &&
             entry.find('-') >= entry.size() - 1);
    return entry;
}

// FIRST-LAST or ADDRESS/MASK.
bool add_joined_pair(std::string_view entry, std::vector<Prefix>& prefixes) {
    const size_t joint = entry.find_first_of("-/");
    if (joint == std::string_view::npos) return false;
    const auto left = single_address(entry.substr(0, joint));
    const auto right = single_address(entry.substr(joint + 1));
    if (!left || !right) return false;
    if (entry[joint] == '-') {
        add_range(*left, *right, prefixes);
    } else if (!left->ipv6 && !right->ipv6) {
        prefixes.push_back(with_mask(*left, *right, entry));
    } else {
        return false;
    }
    return true;
}

}  // namespace

void read_address_line(std::span<const std::string_view> fields, bool (*is_comment)(std::string_view),
                       std::vector<Prefix>& prefixes) {
    const size_t before = prefixes.size();
    std::vector<std::string> singles;
    bool takes_mask = false;
    while (!fields.empty()) {
        const std::string entry = take_entry(fields);
        const auto prefix = Prefix::parse(entry);
        const bool is_single = prefix && entry.find('/') == std::string::npos;
        if (std::exchange(takes_mask, false) && is_single && is_meant_as_mask(*prefix)) {
            prefixes.back() = with_mask(prefixes.back(), *prefix, singles.back() + " " + entry);
            singles.pop_back();
        } else if (prefix) {
            prefixes.push_back(*prefix);
            if (is_single) singles.push_back(entry);
            takes_mask = is_single && !prefix->ipv6;
        } else if (!add_joined_pair(entry, prefixes) && (prefixes.size() == before || !is_comment(entry))) {
            throw InputError(
                fmt::format("\"{}\" is not an address, a prefix or a range, such as 192.0.2.1, 2001:db8::/32 "
                            "or 192.0.2.1-192.0.2.9",
                            as_ascii(entry.substr(0, 80))));
        }
    }
    if (singles.size() == 2 && prefixes.size() == before + 2 && prefixes[before].ipv6 == prefixes.back().ipv6)
        throw InputError(
            fmt::format("{0} and {1} could be two hosts, a range, or a network and its mask. Put each on its "
                        "own line, or write {0}-{1} or {0}/{1}",
                        singles[0], singles[1]));
}

}  // namespace idslb
