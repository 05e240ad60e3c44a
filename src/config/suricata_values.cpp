#include "config/suricata_values.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace idslb {

bool is_true(std::string_view value) {
    const std::string word = lowercase(value);
    return word == "yes" || word == "true" || word == "on" || word == "1";
}

bool is_false(std::string_view value) {
    const std::string word = lowercase(value);
    return word == "no" || word == "false" || word == "off" || word == "0";
}

std::optional<uint64_t> number_of(const std::string& value) {
    if (lowercase(value).starts_with("0x")) return parse_number<uint64_t>(value.substr(2), 16);
    return parse_number<uint64_t>(value, value.starts_with('0') ? 8 : 10);
}

// Under "kernel", Suricata skips the checksums that the host has yet to fill in. The appliance fills them in.
std::optional<Checksums> checksums_of(std::string_view value) {
    if (value == "auto") return Checksums::automatic;
    if (is_false(value)) return Checksums::ignore;
    return is_true(value) || value == "kernel" ? std::optional(Checksums::check) : std::nullopt;
}

// Where Suricata lets such a connection pass unread, the appliance has it inspected as well.
ExistingConnections existing_connections_of(const SuricataYaml& yaml) {
    if (yaml.is("stream.midstream", true)) return ExistingConnections::inspect;
    const std::string own = yaml.get("stream.midstream-policy");
    const std::string policy = own.empty() ? yaml.get("exception-policy") : own;
    if (policy.starts_with("reject")) return ExistingConnections::reset;
    const bool passes = policy.starts_with("pass-") || policy == "bypass" || policy == "ignore";
    return passes ? ExistingConnections::inspect : ExistingConnections::drop;
}

std::string device_as_in_settings(const std::string& interface) {
    try {
        return port_of_device(interface, "").device;
    } catch (const InputError&) {
        return interface;
    }
}

}  // namespace idslb
