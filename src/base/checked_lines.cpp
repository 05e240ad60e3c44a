#include "base/checked_lines.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include "base/json.hpp"

namespace idslb {
namespace {

std::string checksum_of(std::string_view json) {
    return fmt::format("{:08x} ", crc32_z(0, reinterpret_cast<const Bytef*>(json.data()), json.size()));
}

}  // namespace

std::string checked_line_of(const Json& record) {
    const std::string json = record.dump(-1, ' ', false, Json::error_handler_t::replace);
    return checksum_of(json) + json + "\n";
}

Json record_of_checked_line(std::string_view line, size_t max_bytes) {
    constexpr size_t lead = 9;
    if (line.size() <= lead || line.size() > max_bytes || !line.starts_with(checksum_of(line.substr(lead))))
        return {};
    return Json::parse(line.substr(lead), nullptr, false);
}

}  // namespace idslb
