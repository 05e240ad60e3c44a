// Every command and option of idslbctl. A new command that the appliance carries out needs a row here
// and a handler in daemon/commands/commands.cpp. A view in cli/views.cpp is optional.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace idslb {

struct CommandOption {
    const char* name;   // "config,c" gives it a short form
    const char* value;  // null for a switch
    const char* help;
    bool is_sent = false;  // to the appliance, as a field of the request
};

inline constexpr auto command_options = std::to_array<CommandOption>({
    {"name,n", "N", "the appliance's name (default: default)"},
    {"config,c", "F", "take the name, or for explain the settings, from this file"},
    {"workers", "N", "explain: worker threads (default: the config's, or 8)"},
    {"for", "T", "also act on new flows, allow, switch back, drain or trace, for a time such as 10m", true},
    {"sid", "N", "allow, disallow: the signature", true},
    {"file", "F", "block, unblock: a list of addresses in place of the filter, or - for standard input"},
    {"list-fields", "A,B", "with --file: the columns or keys of a CSV or JSON list"},
    {"drain", "T", "restart-workers: how long old processes may finish (default: 10m)", true},
    {"limit", "N", "how many to list (default: 100 flows, drops or packets, all orders, 10 for explain)",
     true},
    {"write,w", "OUT", "the pcapng file to write, or - for standard output"},
    {"eve", nullptr, "query: the flow of the eve.json line on standard input"},
    {"from", "T", "query: RFC 3339, an eve timestamp, or \"10m ago\"; init: the suricata.yaml to start from"},
    {"to", "T", "query: where to end, written like --from"},
    {"inner", nullptr, "match under tags and inside tunnels, in both directions"},
    {"watch", nullptr, "status: refresh every second"},
    {"strict", nullptr, "health: exit with status 1 when degraded, too"},
    {"since", "T", "drops: a time such as 10m", true},
    {"root", "FOLDER", "doctor, init: read sys/ and proc/ under this folder"},
    {"json", nullptr, "print JSON"},
    {"version", nullptr, "print the version"},
    {"help,h", nullptr, "print this text"},
});

struct CommandInfo {
    // All but the first go in the event log. An appliance that is stopping, or replays a file, takes no
    // changes.
    enum Effect : uint8_t { looks, is_logged, changes };
    static constexpr unsigned no_timeout = 0;

    std::string_view name;
    std::string_view operand;    // empty if it takes none; in brackets if optional
    std::string_view options;    // besides name, config and json, with spaces between
    std::string_view summary;    // empty for a request that only idslbctl itself sends
    std::string_view example{};  // what follows its name
    Effect effect = looks;
    unsigned timeout_seconds = 30;
};

inline constexpr auto commands = [] {
    using enum CommandInfo::Effect;
    constexpr unsigned no_timeout = CommandInfo::no_timeout;
    return std::to_array<CommandInfo>({
        {"status", "", "watch", "am I losing packets, where, and what do I do?", "--watch"},
        {"top", "", "", "live: bit rates, the heaviest flows now, workers, losses"},
        {"health", "", "strict", "exit status 0 while the wire carries traffic", "--strict", looks, 2},
        {"flows", "[FILTER]", "limit", "tracked flows, heaviest first", "tcp port 443 --limit 10", looks,
         no_timeout},
        {"drops", "[FILTER]", "since limit", "recent drops, with their cause and signature or rule",
         "host 192.0.2.7 --since 10m"},
        {"trace", "FILTER", "for limit", "each step that the next matching packets take",
         "host 192.0.2.7 and port 443 --for 1m", changes, no_timeout},
        {"bypass", "FILTER", "for", "keep these flows from Suricata", "net 10.9.0.0/16 and port 873 --for 8h",
         changes, no_timeout},
        {"block", "FILTER", "for file list-fields", "drop these flows, or those of the addresses in a --file",
         "host 192.0.2.7 --for 24h", changes, no_timeout},
        {"unblock", "FILTER", "file list-fields", "end a timed block, or take addresses out of a file's",
         "host 192.0.2.7", changes, no_timeout},
        {"allow", "FILTER", "sid for", "one signature alerts and does not drop, for these flows",
         "host 10.0.0.2 --sid 2019401 --for 12h", changes, no_timeout},
        {"disallow", "FILTER", "sid", "have that signature drop again", "host 10.0.0.2 --sid 2019401",
         changes, no_timeout},
        {"release", "FILTER", "for", "undo a block or a bypass, Suricata's too",
         "host 192.0.2.7 and port 443", changes, no_timeout},
        {"orders", "", "limit", "the overrides in force, which outlast a crash", "--limit 20"},
        {"enforce", "off|on", "for", "off: forward everything, and count what would be dropped",
         "off --for 10m", changes},
        {"drain", "", "for", "lower the links, so that the neighbours send traffic elsewhere", "--for 30m",
         changes},
        {"resume", "", "", "end a drain, and raise the links", "", changes},
        {"wire", "cut", "", "end the kernel's forwarding; it needs no running appliance", "cut"},
        {"reload", "", "", "apply sensor.toml again", "", changes, no_timeout},
        {"reload-rules", "", "", "have every Suricata reload its rules", "", changes, no_timeout},
        {"restart-workers", "[INSTANCE]", "drain", "replace Suricata without losing a connection",
         "--drain 1m", changes, no_timeout},
        {"reopen-logs", "", "", "have every Suricata open its logs again, for logrotate", "", changes},
        {"suricatasc", "CMD", "", "a Suricata socket command, with each instance's answer", "ruleset-stats"},
        {"query", "[FILTER]", "eve from to inner write", "packets from the recording, to -w OUT",
         "host 192.0.2.7 --from '1h ago' -w found.pcapng"},
        {"capture", "[FILTER]", "inner write", "live packets, to -w OUT", "udp port 53 -w dns.pcapng",
         changes},
        {"explain", "CAPTURE", "workers limit",
         "offline: how traffic would be spread, and what rules would take", "traffic.pcap --workers 16"},
        {"doctor", "", "root", "check this host for a config", "--config sensor.toml"},
        {"init", "", "from root", "print a sensor.toml for this host, or for a suricata.yaml",
         "--from /etc/suricata/suricata.yaml"},
        {"sync-recording", "", "", "", "", is_logged},
        {"note-suricatasc", "", "", "", "", is_logged},
        {"change-tenants", "", "", "", "", changes, no_timeout},
        {"flow-rates", "", "", ""},
        {"compare-config", "", "", ""},
    });
}();

inline const CommandInfo* find_command(std::string_view name) {
    const auto* found = std::ranges::find(commands, name, &CommandInfo::name);
    return found != commands.end() ? found : nullptr;
}

}  // namespace idslb
