// The forwarding that an appliance has left in the kernel, as any program sees it.
#pragma once

#include "wire/wire_notes.hpp"
#include "wire/wire_table.hpp"

namespace idslb {

// Such as: 12.5 s, and 3000 packets crossed
std::string describe_uninspected(std::optional<Nanoseconds> time,
                                 const std::vector<WireTable::Crossed>& counts);

// The appliances whose lasting tables forward what one of these interfaces receives.
std::vector<std::string> forwarders_of(Nftables& nft, const std::vector<WirePort>& ports);

// Ends the forwarding until the appliance's next start. Unless that is running, its interfaces are put back
// as they were. Returns whether there was any forwarding.
bool cut_wire(Nftables& nft, const std::string& appliance);

// The answer to `idslbctl health` while no appliance runs. Null if it has left nothing behind.
Json health_of_wire(const std::string& appliance);

}  // namespace idslb
