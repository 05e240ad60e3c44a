#pragma once

#include <optional>

#include "packet/flow_key.hpp"

namespace idslb {

// The Community ID, version 1, as Suricata and Zeek give it. Nothing for a protocol without ports: that of
// ICMP needs the message's type, which is not in a flow's key.
std::optional<std::string> community_id(const FlowName& flow, uint16_t seed);

}  // namespace idslb
