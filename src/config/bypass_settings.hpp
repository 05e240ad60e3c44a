#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "packet/prefix.hpp"

namespace idslb {

class Section;
struct Settings;

inline constexpr size_t max_rules = 256;

// Text from the user that is checked later, when it is compiled.
struct ConfigString {
    std::string text;
    std::string origin;  // what a message starts with

    explicit operator bool() const { return !text.empty(); }
    bool operator==(const ConfigString& other) const { return text == other.text; }
};

enum class Hardware : uint8_t { off, automatic, required };
inline constexpr auto hardware_names = std::to_array<std::string_view>({"off", "auto", "required"});

struct BypassSettings {
    static constexpr uint32_t max_payload_depth = 4096;

    Hardware hardware = Hardware::off;
    uint32_t hardware_rules = 16384;  // on each port
    bool from_suricata = true;
    uint16_t after_packets = 0;  // 0 is never
    uint64_t after_bytes = 0;
    ConfigString filter;
    std::vector<Prefix> trusted_tunnels;
    uint32_t payload_depth = 1024;

    bool shunts() const { return after_packets != 0 || after_bytes != 0; }
    bool operator==(const BypassSettings&) const = default;
};

// Only an operator's order can release.
enum class Action : uint8_t { inspect, bypass, block, release };
inline constexpr auto action_names =
    std::to_array<std::string_view>({"inspect", "bypass", "block", "release"});

struct RuleSettings {
    std::string name;
    bool is_named = false;
    std::string origin;
    Action action = Action::inspect;
    ConfigString filter;
    std::vector<uint8_t> links;
    std::vector<uint16_t> vlans;
    ConfigString addresses_file;
    std::vector<ConfigString> server_names;
    ConfigString server_names_file;
    std::vector<std::string> list_fields;
    std::vector<ConfigString> payload;

    bool operator==(const RuleSettings&) const = default;
};

ConfigString read_filter(const Section& section);

// [bypass] and [[rule]]. The mode and the ports must have been read.
void read_bypass(const Section& root, Settings& settings);
void read_rules(const Section& root, Settings& settings);

}  // namespace idslb
