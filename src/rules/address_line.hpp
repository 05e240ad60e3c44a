#pragma once

#include <span>
#include <vector>

#include "packet/prefix.hpp"

namespace idslb {

// Adds the networks that one line of an address list names: addresses, prefixes, an address with its netmask
// or wildcard mask, and ranges. Fields that `is_comment` are passed over. Throws InputError.
void read_address_line(std::span<const std::string_view> fields, bool (*is_comment)(std::string_view),
                       std::vector<Prefix>& prefixes);

}  // namespace idslb
