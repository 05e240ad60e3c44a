#include "config/bypass_settings.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "config/section.hpp"
#include "config/settings.hpp"

namespace idslb {

namespace {

ConfigString written(const Section& section, const std::string& key, std::string text) {
    return {std::move(text), section.origin(key) + ": " + key};
}

// An empty list could mean everything or nothing, and a wrong guess would bypass or block the link.
template <typename List>
List not_empty(const Section& section, const std::string& key, std::optional<List> list) {
    if (list && list->empty()) section.refuse(key, "is empty. Fill it in, or remove it");
    return std::move(list).value_or(List{});
}

std::vector<ConfigString> config_strings(const Section& section, const std::string& key) {
    std::vector<ConfigString> list;
    for (std::string& text : not_empty(section, key, section.texts(key)))
        list.push_back(written(section, key, std::move(text)));
    return list;
}

RuleSettings read_rule(const Section& section, const Settings& settings) {
    RuleSettings rule;
    rule.origin = section.origin("action");
    rule.is_named = section.has("name");
    rule.name = section.text("name").value_or(fmt::format("rule-{}", settings.rules.size() + 1));
    if (std::ranges::count(settings.rules, rule.name, &RuleSettings::name) != 0)
        section.refuse("name", "is taken by an earlier rule");
    const auto action = section.choice("action", std::span(action_names).first(3));
    if (!action) section.refuse("action", R"(is missing. Write action = "bypass", "block" or "inspect")");
    rule.action = static_cast<Action>(*action);

    rule.filter = read_filter(section);
    for (const ConfigString& name : config_strings(section, "links")) {
        const auto found = std::ranges::find(settings.links, name.text);
        if (found == settings.links.end()) {
            section.refuse("links", fmt::format("names \"{}\", but the links are: {}", name.text,
                                                join(settings.links, ", ")));
        }
        rule.links.push_back(static_cast<uint8_t>(found - settings.links.begin()));
    }
    rule.vlans = not_empty(section, "vlans", section.numbers("vlans", 0, 4095));
    rule.addresses_file = written(section, "addresses_file", section.path("addresses_file").value_or(""));
    rule.server_names = config_strings(section, "server_names");
    rule.server_names_file =
        written(section, "server_names_file", section.path("server_names_file").value_or(""));
    for (const ConfigString& field : config_strings(section, "list_fields")) {
        if (trim(field.text).empty()) section.refuse("list_fields", "holds an empty text");
        rule.list_fields.emplace_back(trim(field.text));
    }
    if (!rule.list_fields.empty() && !rule.addresses_file && !rule.server_names_file)
        section.refuse("list_fields", "is for a list file. Add addresses_file or server_names_file");
    rule.payload = config_strings(section, "payload");
    return rule;
}

}  // namespace

ConfigString read_filter(const Section& section) {
    return written(section, "filter", not_empty(section, "filter", section.text("filter")));
}

void read_bypass(const Section& root, Settings& settings) {
    const Section section =
        root.table("bypass", {"hardware", "hardware_rules", "from_suricata", "after_packets", "after_bytes",
                              "filter", "trusted_tunnels", "payload_depth"});
    BypassSettings& bypass = settings.bypass;
    assign(bypass.hardware, section.choice("hardware", hardware_names));
    assign(bypass.hardware_rules, section.number<uint32_t>("hardware_rules", 1, 1 << 18));
    assign(bypass.from_suricata, section.flag("from_suricata"));
    assign(bypass.after_packets, section.number<uint16_t>("after_packets", 1, UINT16_MAX));
    assign(bypass.after_bytes, section.size("after_bytes", 1, 1ULL << 35));
    assign(bypass.payload_depth, section.size("payload_depth", 16, BypassSettings::max_payload_depth));
    bypass.filter = read_filter(section);
    for (const std::string& text : section.texts("trusted_tunnels").value_or(std::vector<std::string>())) {
        const auto prefix = Prefix::parse(trim(text));
        if (!prefix)
            section.refuse(
                "trusted_tunnels",
                fmt::format("cannot hold \"{}\". Give addresses or prefixes, such as 192.0.2.0/24", text));
        bypass.trusted_tunnels.push_back(*prefix);
    }

    if (bypass.filter && !bypass.shunts()) {
        section.refuse("filter",
                       "only limits shunting. Add after_packets or after_bytes; to bypass whole flows, write "
                       "a [[rule]]");
    }
    if (settings.mode == Mode::ips && bypass.shunts() && !bypass.filter) {
        settings.warnings.push_back(
            section.origin(section.has("after_packets") ? "after_packets" : "after_bytes") +
            ": every flow is shunted, so an attacker can pad a connection past the limit and go uninspected. "
            "Limit it with bypass.filter");
    }
}

void read_rules(const Section& root, Settings& settings) {
    const auto sections =
        root.tables("rule", {"name", "action", "filter", "links", "vlans", "addresses_file", "server_names",
                             "server_names_file", "list_fields", "payload"});
    if (sections.size() > max_rules) {
        root.refuse("rule", fmt::format("is given more than {} times. Put addresses and names in list files",
                                        max_rules));
    }
    for (const Section& section : sections) settings.rules.push_back(read_rule(section, settings));
}

}  // namespace idslb
