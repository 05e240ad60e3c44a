#pragma once

#include <optional>
#include "traffic/tape.hpp"

namespace idslb {

inline constexpr auto workload_names =
    std::to_array<std::string_view>({"64", "1518", "mixed", "heavy-tailed", "syn"});

// The same arguments always give the same frames. Throws InputError for an unknown name.
Tape make_workload(std::string_view name, std::optional<uint32_t> flows);

// docs/performance.md states the distribution.
Tape make_heavy_tailed(uint32_t flows);

}  // namespace idslb
