#pragma once

#include <optional>
#include "replay/traffic/packet_loop.hpp"

namespace idslb {

// The same arguments always give the same frames. Throws InputError for an unknown name or too many flows.
Tape make_workload(std::string_view name, std::optional<uint32_t> flows);

// docs/performance.md describes these.
Tape make_heavy_tailed(uint32_t flows);
Tape make_edge(uint32_t flows);
Tape make_bulk_tls(uint32_t flows);

}  // namespace idslb
