#pragma once

#include "base/json.hpp"
#include "idslb/abi.h"
#include "packet/flow_key.hpp"

namespace idslb {

inline std::string_view name_of_drop_reason(unsigned reason) {
    static constexpr auto names = std::to_array<std::string_view>(
        {"other", "signature", "flow_dropped", "midstream", "invalid", "memcap", "other"});
    static_assert(names.size() == IDSLB_REASON_COUNT);
    return names[std::min<size_t>(reason, IDSLB_REASON_OTHER)];
}

// A flow's name, under the keys that eve.json uses.
inline Json describe_flow(const FlowName& name, unsigned initiator) {
    Json vlans = Json::array();
    for (unsigned layer = 0; layer < FlowKey::max_vlans; ++layer) {
        if (name.key.vlan(layer) != 0) vlans.push_back(name.key.vlan(layer));
    }
    const auto address = [&name](unsigned end) {
        return name.kind == FlowName::ip ? Json(name.address(end)) : Json();
    };
    return {{"proto", name.protocol()},
            {"src_ip", address(initiator)},
            {"src_port", name.key.port(initiator)},
            {"dest_ip", address(initiator ^ 1)},
            {"dest_port", name.key.port(initiator ^ 1)},
            {"vlan", vlans},
            {"tunnel_depth", name.key.depth()}};
}

}  // namespace idslb
