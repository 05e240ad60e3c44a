#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.hpp"

namespace idslb {

// "50ms", "1.5 s", "10m", "2h". A bare number is seconds.
std::optional<Nanoseconds> parse_duration(std::string_view text);

// "1500", "64KiB", "1 MB". KB, MB... are powers of 1000; K, M... and KiB, MiB... of 1024.
std::optional<uint64_t> parse_size(std::string_view text);

// "2-3,8". Repeats are kept.
std::optional<std::vector<unsigned>> parse_cpu_list(std::string_view text);

std::string format_duration(Nanoseconds duration);
std::string format_size(uint64_t bytes);
// "12.3 Gbit/s"
std::string format_bit_rate(double bits_per_second);

}  // namespace idslb
