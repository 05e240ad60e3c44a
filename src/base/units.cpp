#include "base/units.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <array>
#include <cmath>
#include <span>

#include "base/text.hpp"

namespace idslb {
namespace {

struct Unit {
    std::string_view name;
    uint64_t factor;
};

constexpr auto time_units = std::to_array<Unit>({{"us", microsecond},
                                                 {"ms", millisecond},
                                                 {"", second},
                                                 {"s", second},
                                                 {"min", 60 * second},
                                                 {"m", 60 * second},
                                                 {"h", 3600 * second},
                                                 {"d", 86400 * second}});

constexpr auto size_units = std::to_array<Unit>({{"", 1},
                                                 {"b", 1},
                                                 {"k", 1ULL << 10},
                                                 {"kib", 1ULL << 10},
                                                 {"kb", 1'000},
                                                 {"m", 1ULL << 20},
                                                 {"mib", 1ULL << 20},
                                                 {"mb", 1'000'000},
                                                 {"g", 1ULL << 30},
                                                 {"gib", 1ULL << 30},
                                                 {"gb", 1'000'000'000},
                                                 {"t", 1ULL << 40},
                                                 {"tib", 1ULL << 40},
                                                 {"tb", 1'000'000'000'000}});

std::optional<uint64_t> parse_quantity(std::string_view text, std::span<const Unit> units) {
    text = trim(text);
    double number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
    if (error != std::errc{} || std::isnan(number) || number < 0) return std::nullopt;
    const std::string name = lowercase(trim({end, text.end()}));
    for (const Unit& unit : units) {
        const double value = number * static_cast<double>(unit.factor);
        if (unit.name == name && value < 0x1p62) return static_cast<uint64_t>(std::llround(value));
    }
    return std::nullopt;
}

}  // namespace

std::optional<Nanoseconds> parse_duration(std::string_view text) {
    return parse_quantity(text, time_units);
}

std::optional<uint64_t> parse_size(std::string_view text) {
    return parse_quantity(text, size_units);
}

std::optional<std::vector<unsigned>> parse_cpu_list(std::string_view text) {
    std::vector<unsigned> cpus;
    for (const std::string_view range : split(text, ',')) {
        const auto ends = split(range, '-');
        const auto first = parse_number<unsigned>(trim(ends.front()));
        const auto last = parse_number<unsigned>(trim(ends.back()));
        if (ends.size() > 2 || !first || !last || *first > *last || *last >= CPU_SETSIZE) return std::nullopt;
        for (unsigned cpu = *first; cpu <= *last; ++cpu) cpus.push_back(cpu);
        if (cpus.size() > CPU_SETSIZE) return std::nullopt;
    }
    return cpus;
}

std::string format_duration(Nanoseconds duration) {
    for (auto unit = time_units.rbegin(); unit != time_units.rend(); ++unit) {
        if (duration >= unit->factor && duration % unit->factor == 0) {
            return fmt::format("{}{}", duration / unit->factor, unit->name);
        }
    }
    return fmt::format("{:g}s", static_cast<double>(duration) / second);
}

std::string format_bit_rate(double bits_per_second) {
    constexpr std::array prefixes{"", "k", "M", "G", "T"};
    size_t rank = 0;
    for (; bits_per_second >= 999.95 && rank + 1 < prefixes.size(); ++rank) bits_per_second /= 1000;
    return fmt::format("{:.1f} {}bit/s", bits_per_second, prefixes[rank]);
}

std::string format_size(uint64_t bytes) {
    if (bytes < 1024) return fmt::format("{} B", bytes);
    auto value = static_cast<double>(bytes) / 1024;
    std::string_view prefixes = "KMGTPE";
    while (value >= 1024) {
        value /= 1024;
        prefixes.remove_prefix(1);
    }
    return fmt::format("{:.1f} {}iB", value, prefixes.front());
}

}  // namespace idslb
