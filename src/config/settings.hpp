#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "config/bypass_settings.hpp"
#include "config/copy_settings.hpp"
#include "packet/parser.hpp"

namespace idslb {

inline constexpr unsigned max_workers = 96;
inline constexpr unsigned max_ports = 32;
inline constexpr unsigned max_core_threads = 48;  // of each role

enum class Mode : uint8_t { ids, inline_ids, ips };
inline constexpr auto mode_names = std::to_array<std::string_view>({"ids", "inline-ids", "ips"});

enum class Overload : uint8_t { drop, pass, slow };
inline constexpr auto overload_names = std::to_array<std::string_view>({"drop", "pass", "slow"});
enum class ExistingConnections : uint8_t { drop, pass, inspect, reset };
inline constexpr auto existing_connections_names =
    std::to_array<std::string_view>({"drop", "pass", "inspect", "reset"});

// Programs with their arguments. Both are given, or neither.
struct BypassSwitchSettings {
    std::vector<std::string> engage;
    std::vector<std::string> release;

    bool operator==(const BypassSwitchSettings&) const = default;
};

struct FailureSettings {
    bool pass_when_down = true;
    bool kernel_forwards = false;  // appliance_down = "pass"
    Overload overload = Overload::slow;
    ExistingConnections existing = ExistingConnections::inspect;
    bool adopts = false;         // connections whose start the appliance has missed are looked for
    bool adopts_always = false;  // and not only within adopt_window of its start
    uint8_t always_forward = 0;  // a bit for each Keepalive
    std::optional<Nanoseconds> freeze_timeout;  // by default it depends on the CPUs
    Nanoseconds adopt_window = 60 * second;
    Nanoseconds hung_timeout = 10 * second;
    BypassSwitchSettings bypass_switch;

    bool forwards(Keepalive kind) const { return ((always_forward >> static_cast<unsigned>(kind)) & 1) != 0; }
    bool operator==(const FailureSettings&) const = default;
};

// One thread for each entry of rx and tx. Empty lists are filled in from the host.
struct CoreSettings {
    std::vector<unsigned> rx;
    std::vector<unsigned> tx;
    std::vector<unsigned> workers;
    bool busy_poll = false;  // on CPUs that a thread has to itself

    bool operator==(const CoreSettings&) const = default;
};

struct DpdkSettings {
    std::optional<uint32_t> mempool_size;
    uint32_t mempool_cache = 512;  // must hold what one poll takes in, or every buffer comes cold
    uint32_t ring_size = 2048;     // a worker's budget of packets in flight
    std::vector<std::string> eal_args;

    bool operator==(const DpdkSettings&) const = default;
};

enum class FastLane : uint8_t { on, off, verify };
inline constexpr auto fast_lane_names = std::to_array<std::string_view>({"on", "off", "verify"});

enum class LogLayout : uint8_t { per_instance, shared };
inline constexpr auto log_layout_names = std::to_array<std::string_view>({"per-instance", "shared"});

struct SuricataSettings {
    std::string binary = "suricata";
    std::string plugin;  // empty: the one that came with this program
    std::string config = "/etc/suricata/suricata.yaml";
    std::string log_dir = "/var/log/suricata";
    std::string user;  // empty: it stays root
    std::vector<std::string> args;
    unsigned instances = 1;
    unsigned threads = 1;
    bool launch = true;
    std::optional<FastLane>
        fast_lane;  // by default it is on for the releases that the plugin was compared with
    LogLayout logs = LogLayout::per_instance;

    unsigned workers() const { return instances * threads; }
    bool expects_rules() const { return launch && std::ranges::count(args, "--disable-detection") == 0; }
    bool shares_logs() const { return logs == LogLayout::shared; }
    std::string logs_of(unsigned instance) const {
        return shares_logs() ? log_dir : log_dir + "/" + std::to_string(instance);
    }
    // A console cannot be reopened, so it stays out of the reach of a site's logrotate.
    std::string console_of(unsigned instance) const {
        return logs_of(instance) +
               (shares_logs() ? "/console/" + std::to_string(instance) + ".log" : "/console.log");
    }
    bool operator==(const SuricataSettings&) const = default;
};

enum class BalanceKey : uint8_t { address_pair, five_tuple };
inline constexpr auto balance_key_names = std::to_array<std::string_view>({"address-pair", "five-tuple"});

struct BalanceSettings {
    BalanceKey key = BalanceKey::address_pair;
    std::optional<uint64_t> seed;
    TunnelSettings tunnels;
    Nanoseconds fragment_hold = 200 * millisecond;
    uint32_t fragment_packets = 1024;
    Nanoseconds handshake_hold = 5 * millisecond;
    bool nic_timestamps = false;

    bool operator==(const BalanceSettings&) const = default;
};

struct FlowTimeouts {  // seconds
    uint16_t tcp = 3600;
    uint16_t other = 300;
    uint16_t opening = 60;
    uint16_t closed = 60;

    bool operator==(const FlowTimeouts&) const = default;
};

struct FlowSettings {
    uint32_t capacity = 1'000'000;
    FlowTimeouts timeouts;

    bool operator==(const FlowSettings&) const = default;
};

struct MetricsSettings {
    std::string address;
    uint16_t port = 0;  // 0 is off

    bool operator==(const MetricsSettings&) const = default;
};

struct Settings {
    std::string path;
    std::string folder;  // where relative paths start
    std::string name = "default";
    std::string state_dir;
    Mode mode = Mode::ids;
    std::vector<PortSettings> ports;
    std::vector<std::string> links;
    FailureSettings failure;
    CoreSettings cores;
    DpdkSettings dpdk;
    SuricataSettings suricata;
    BalanceSettings balance;
    Nanoseconds duplicate_window = 0;  // 0 is off
    FlowSettings flows;
    BypassSettings bypass;
    std::vector<RuleSettings> rules;
    std::optional<RecordSettings> record;
    std::vector<MirrorSettings> mirrors;
    std::string control_group;
    std::string read_group;
    MetricsSettings metrics;
    bool json_logs = false;
    std::string event_log;  // empty is off
    std::vector<std::string> warnings;

    std::string order_file() const { return state_dir + "/" + name + ".orders"; }
    std::string verdict_file() const { return state_dir + "/" + name + ".verdicts"; }
    bool removes_duplicates() const { return duplicate_window != 0; }
    bool is_inline() const { return mode != Mode::ids; }
    // How long a port may receive nothing; 0 for any time. Only a tap can fail with no user noticing.
    Nanoseconds silence_allowed(const PortSettings& port) const {
        return port.silent_after.value_or(is_inline() ? 0 : 60 * second);
    }
    bool forwards_without_workers() const { return is_inline() && failure.pass_when_down; }
    bool operator==(const Settings&) const = default;
};

// Both throw InputError, with the file, the line and the likely fix.
Settings load_settings(const std::string& path);
Settings parse_settings(std::string_view text, const std::string& path);

// A port with default settings. `origin` is what a message about it starts with.
PortSettings port_of_device(const std::string& device, const std::string& origin);

// Such names become part of paths and log lines.
bool is_plain_name(std::string_view name);

}  // namespace idslb
