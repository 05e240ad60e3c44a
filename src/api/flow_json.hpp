#pragma once

#include "base/json.hpp"
#include "packet/flow_key.hpp"

namespace idslb {

// A flow's name, under the keys that eve.json uses.
inline Json describe_flow(const FlowName& name, unsigned initiator) {
    Json vlans = Json::array();
    for (unsigned layer = 0; layer < FlowKey::max_vlans; ++layer) {
        if (name.key.vlan(layer) != 0) vlans.push_back(name.key.vlan(layer));
    }
    return {{"proto", name.protocol()},
            {"src_ip", name.address(initiator)},
            {"src_port", name.key.port(initiator)},
            {"dest_ip", name.address(initiator ^ 1)},
            {"dest_port", name.key.port(initiator ^ 1)},
            {"vlan", vlans},
            {"tunnel_depth", name.key.depth()}};
}

}  // namespace idslb
