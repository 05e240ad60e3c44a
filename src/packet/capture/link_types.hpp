#pragma once

#include <optional>
#include <vector>

#include "packet/bytes.hpp"

namespace idslb {

// A packet of a capture's link type as an Ethernet frame, which lies in `packet` or in `buffer`. Nothing if
// the type is one that carries no IP that Suricata reads. Addresses that the capture lacks are zero.
std::optional<Bytes> as_ethernet(uint32_t link_type, Bytes packet, std::vector<uint8_t>& buffer);

}  // namespace idslb
