#pragma once

#include "datapath/datapath.hpp"

namespace idslb {

// Packets that were lost or not inspected, by place.
enum class LossPlace : uint8_t { nic, mempool, ring, worker_full, worker_away, malformed, tx };
inline constexpr auto loss_place_names = std::to_array<std::string_view>(
    {"nic", "mempool", "ring", "worker_full", "worker_away", "malformed", "tx"});
using Losses = std::array<uint64_t, loss_place_names.size()>;

Losses losses_of(const Datapath& datapath, const Counters& counters);

}  // namespace idslb
