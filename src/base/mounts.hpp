#pragma once

#include <map>
#include <vector>

#include "base/text.hpp"
#include "base/units.hpp"

namespace idslb {

// Each mount point with its page size, from the lines of /proc/mounts.
inline std::map<std::string, uint64_t> hugetlbfs_mounts(const std::vector<std::string>& table) {
    std::map<std::string, uint64_t> mounts;
    for (const std::string& line : table) {
        const auto fields = split(line, ' ');
        if (fields.size() < 4 || fields[2] != "hugetlbfs") continue;
        for (const std::string_view option : split(fields[3], ',')) {
            const auto size = option.starts_with("pagesize=") ? parse_size(option.substr(9)) : std::nullopt;
            if (size > 0) mounts[std::string(fields[1])] = size.value_or(0);
        }
    }
    return mounts;
}

}  // namespace idslb
