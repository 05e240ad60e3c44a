#include "config/copy_settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "config/port_settings.hpp"

namespace idslb {

namespace {

constexpr uint64_t mebibyte = 1 << 20;
constexpr Nanoseconds hour = 3600 * second;

Selection read_selection(const Section& section) {
    return {read_filter(section), section.flag("include_bypassed").value_or(true)};
}

std::vector<std::string> read_folders(const Section& section) {
    const std::vector<std::string> folders = section.paths("dir");
    if (folders.empty() || folders.size() > max_record_folders)
        section.refuse("dir", fmt::format("must name 1 to {} folders", max_record_folders));
    std::set<std::filesystem::path> seen;
    for (const std::string& folder : folders) {
        if (!seen.insert((std::filesystem::path(folder) / "").lexically_normal()).second)
            section.refuse("dir", fmt::format("names {} twice", folder));
    }
    return folders;
}

RecordSettings read_record(const Section& section) {
    if (!section.has("dir")) section.refuse("dir", "is missing. Name the folder for the recording");
    if (!section.has("max_size"))
        section.refuse("max_size",
                       R"(is missing. Say how much disk the recording may take, such as "500GiB")");
    RecordSettings record;
    record.folders = read_folders(section);
    assign(record.max_size, section.size("max_size", 4 * mebibyte, 1ULL << 60));
    record.file_size = section.size("file_size", mebibyte, 1ULL << 40)
                           .value_or(std::clamp(record.max_size / 8, mebibyte, 1024 * mebibyte));
    if (record.file_size > record.max_size / 2)
        section.refuse(
            "file_size",
            "is more than half of max_size, so each rotation would delete most of the recording. Lower it");
    record.max_age = section.duration("max_age", second, hour * 24 * 3660);
    record.file_age = section.duration("file_age", second, hour * 24)
                          .value_or(std::clamp(record.max_age.value_or(8 * hour) / 8, second, hour));
    record.flow_cutoff = section.size("flow_cutoff", 1, 1ULL << 39);
    record.selection = read_selection(section);
    return record;
}

MirrorSettings read_mirror(const Section& section, const Settings& settings,
                           std::vector<std::string>& taken) {
    MirrorSettings mirror;
    mirror.name = section.text("name").value_or(fmt::format("mirror-{}", settings.mirrors.size() + 1));
    if (std::ranges::count(settings.mirrors, mirror.name, &MirrorSettings::name) != 0)
        section.refuse("name", "is taken by an earlier mirror");
    const auto devices = section.texts("devices").value_or(std::vector<std::string>());
    if (devices.empty() || devices.size() > 64)
        section.refuse("devices", R"(must list 1 to 64 devices, such as ["zeek0", "zeek1"])");
    for (const std::string& device : devices) {
        const PortSettings& port =
            mirror.devices.emplace_back(port_of_device(device, section.origin("devices")));
        if (std::ranges::count(taken, port.device) != 0)
            section.refuse("devices",
                           fmt::format("names {}, which a port or a mirror uses already", port.device));
        taken.push_back(port.device);
    }
    assign(mirror.snap_length, section.size("snap_length", 60, UINT16_MAX));
    static constexpr auto parts = std::to_array<std::string_view>({"tunnels", "tags"});
    const uint32_t strip = section.choices("strip", parts).value_or(0);
    mirror.strip = {.tunnels = (strip & 1) != 0, .tags = (strip & 2) != 0};
    mirror.selection = read_selection(section);
    return mirror;
}

}  // namespace

void read_copies(const Section& root, Settings& settings) {
    const Section record = root.table("record", {"dir", "max_size", "max_age", "file_size", "file_age",
                                                 "filter", "flow_cutoff", "include_bypassed"});
    if (root.has("record")) settings.record = read_record(record);

    const auto sections =
        root.tables("mirror", {"name", "devices", "filter", "snap_length", "strip", "include_bypassed"});
    if (sections.size() > max_mirrors)
        root.refuse("mirror", fmt::format("is given more than {} times", max_mirrors));
    std::vector<std::string> taken;
    std::ranges::transform(settings.ports, std::back_inserter(taken), &PortSettings::device);
    for (const Section& section : sections) settings.mirrors.push_back(read_mirror(section, settings, taken));
}

}  // namespace idslb
