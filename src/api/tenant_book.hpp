#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/json_fwd.hpp"

namespace idslb {

// What commands on Suricata's socket have changed of the yaml's tenants, for the processes that start later.
class TenantBook {
public:
    // The request that suricatasc makes of such a line. Null for any other command.
    static Json request_of(std::string_view line);
    static bool is_changed_by(const Json& request);

    // For a request that Suricata has carried out.
    void note(const Json& request);
    // The options by which the plugin learns of the changes.
    std::vector<std::string> as_options() const;

private:
    std::map<uint32_t, std::string> yamls_;                // by tenant; empty if it was removed
    std::map<std::pair<uint32_t, uint32_t>, bool> vlans_;  // by tenant and VLAN: whether that is mapped
};

}  // namespace idslb
