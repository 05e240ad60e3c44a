#pragma once

#include "base/clock.hpp"
#include "config/bypass_settings.hpp"
#include "config/device.hpp"
#include "packet/strip.hpp"

namespace idslb {

inline constexpr size_t max_mirrors = 8;
inline constexpr size_t max_record_folders = 16;

// Which packets a recorder or a mirror gets.
struct Selection {
    ConfigString filter;
    bool include_bypassed = true;

    bool operator==(const Selection& other) const {
        return filter.text == other.filter.text && include_bypassed == other.include_bypassed;
    }
};

struct RecordSettings {
    std::vector<std::string> folders;
    uint64_t max_size = 0;  // of each
    uint64_t file_size = 0;
    std::optional<Nanoseconds> max_age;
    Nanoseconds file_age = 0;
    std::optional<uint64_t> flow_cutoff;
    Selection selection;

    bool operator==(const RecordSettings&) const = default;
};

struct MirrorSettings {
    std::string name;
    std::vector<PortSettings> devices;
    uint32_t snap_length = UINT16_MAX;
    Strip strip;
    Selection selection;

    bool operator==(const MirrorSettings&) const = default;
};

// [record] and [[mirror]]. The ports must have been read.
void read_copies(const Section& root, Settings& settings);

}  // namespace idslb
