#pragma once

#include <optional>
#include "replay/traffic/packet_loop.hpp"

namespace idslb {

// The same arguments always give the same frames. Throws InputError for an unknown name or too many flows.
PacketLoop make_workload(std::string_view name, std::optional<uint32_t> flows);

// docs/performance.md describes these.
PacketLoop make_heavy_tailed(uint32_t flows);
PacketLoop make_edge(uint32_t flows);
PacketLoop make_bulk_tls(uint32_t flows);

}  // namespace idslb
