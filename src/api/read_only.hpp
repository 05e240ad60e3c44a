#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace idslb {

// All that control.read_group may ask for. A command belongs here only if it changes nothing and shows
// nothing of a packet but its flow. Any other is refused, so a new command is safe by default.
inline constexpr auto read_only_commands =
    std::to_array<std::string_view>({"status", "health", "flows", "flow-rates", "drops", "orders"});

inline bool is_read_only(std::string_view command) {
    return std::ranges::count(read_only_commands, command) != 0;
}

}  // namespace idslb
