#include "cli/doctor/migration.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/doctor/capture_setup.hpp"
#include "cli/doctor/doctor.hpp"
#include "cli/doctor/init.hpp"
#include "config/lost_settings.hpp"
#include "config/suricata_table.hpp"
#include "config/suricata_values.hpp"
#include "rules/port_filter.hpp"

namespace idslb {
namespace {

using Interface = CaptureSetup::Interface;

std::string toml_text(const std::string& text) {
    return Json(text).dump(-1, ' ', true, Json::error_handler_t::replace);
}

std::string as_link_name(std::string name) {
    std::ranges::replace_if(name, [](char letter) { return !is_plain_name({&letter, 1}); }, '-');
    return name.substr(0, 31);
}

class Migration {
public:
    Migration(const Host& host, std::string path, SuricataYaml yaml)
        : host_(host), path_(std::move(path)), yaml_(std::move(yaml)) {}

    Json result() {
        if (!setup_.unused.empty())
            note("The {} section is left out, and {} is used. The yaml does not say which is in use.",
                 setup_.unused, setup_.method);
        std::string body = mode();
        for (const Interface& interface : setup_.interfaces) body += port(interface);
        body += failure();
        body += cores();
        body += ring_size();
        body += suricata();
        note_what_is_lost(parse_settings(body, "the sensor.toml for it"));
        note_what_has_no_meaning();

        std::string head =
            printable(fmt::format("# From the {} set-up in {}", setup_.method, path_)) +
            "\n# Check it with: dpdk-ids-lb --config FILE --check, then idslbctl --config FILE doctor\n";
        if (!notes_.empty()) head += "#\n# Not carried over:\n";
        for (const std::string& each : notes_) head += "#   " + printable(each) + "\n";
        return {{"method", setup_.method}, {"not_carried_over", notes_}, {"config", head + "\n" + body}};
    }

private:
    template <typename... Args>
    void note(fmt::format_string<Args...> format, Args&&... args) {
        notes_.push_back(fmt::format(format, std::forward<Args>(args)...));
    }

    // An appliance has one mode, so it takes the interfaces that are of the most demanding kind.
    std::string mode() {
        std::map<std::string, std::string> modes;
        for (const Interface& interface : setup_.interfaces) {
            const std::string mode = lowercase(interface.get("copy-mode"));
            const std::string peer = interface.get("copy-iface");
            if ((mode != "ips" && mode != "tap") || peer.empty() || peer == "none") continue;
            modes[interface.name] = modes[peer] = mode;
            peers_[interface.name] = peer;
            peers_.emplace(peer, interface.name);
            if (copy_mode_ != "ips") copy_mode_ = mode;
        }
        for (const auto& [name, peer] : peers_) {
            if (std::ranges::count(setup_.interfaces, name, &Interface::name) != 0) continue;
            note("{} was only sent to. The appliance forwards in both directions.", name);
            setup_.interfaces.push_back({name, {}});
        }
        std::erase_if(setup_.interfaces, [&](const Interface& interface) {
            if (modes[interface.name] == copy_mode_) return false;
            note("{} is left out, because its copy-mode is not {}. Give it an appliance of its own.",
                 interface.name, copy_mode_);
            return true;
        });
        return fmt::format("mode = \"{}\"\n", copy_mode_ == "ips"   ? "ips"
                                              : copy_mode_ == "tap" ? "inline-ids"
                                                                    : "ids");
    }

    // As Suricata has it: each interface or pair by itself, unless devices play no part in its flows.
    std::string link_of(const Interface& interface) const {
        if (setup_.interfaces.size() > 1 &&
            (!copy_mode_.empty() || yaml_.is("livedev.use-for-tracking", false))) {
            const std::string& first = setup_.interfaces[0].name;
            return as_link_name(first + "-" +
                                (copy_mode_.empty() ? setup_.interfaces[1].name : peers_.at(first)));
        }
        return as_link_name(interface.name);
    }

    bool is_dpdk() const { return setup_.method == "dpdk"; }

    // Nothing if it is absent, or left to Suricata.
    std::optional<uint64_t> number(const Interface& interface, const std::string& key) {
        const std::string value = interface.get(key);
        const auto found = number_of(value);
        if (!found && !value.empty() && value != "auto")
            note("{}'s {} is left out, because \"{}\" is not a number.", interface.name, key, value);
        return found == 0U ? std::nullopt : found;
    }

    uint64_t within(uint64_t least, uint64_t most, uint64_t value, const std::string& what) {
        const uint64_t usable = std::clamp(value, least, most);
        if (usable != value)
            note("{} becomes {}, because {} is outside {} to {}.", what, usable, value, least, most);
        return usable;
    }

    std::string port(const Interface& interface) {
        std::string text = "\n[[port]]\ndevice = " + toml_text(interface.name) + "\n";
        const auto name_of = [](const std::string& device) {
            return port_of_device(device, "the yaml").name;
        };
        if (!copy_mode_.empty()) text += "peer = " + toml_text(name_of(peers_.at(interface.name))) + "\n";
        text += "link = " + toml_text(link_of(interface)) + "\n";
        if (link_of(interface) != interface.name)
            note("eve's in_iface becomes \"{}\" for {}. The new field in_port names the port.",
                 link_of(interface), interface.name);
        text += checksums(interface);
        const auto threads = number(interface, "threads");
        threads_ = threads && threads_ ? std::optional(*threads_ + *threads) : std::nullopt;
        return text + (is_dpdk() ? dpdk_keys(interface) : af_packet_keys(interface, threads));
    }

    std::string checksums(const Interface& interface) {
        const std::string value = interface.get("checksum-checks");
        const auto choice = checksums_of(value);
        if (!choice && !value.empty())
            note("{}'s checksums are checked, because Suricata does not know \"{}\" either.", interface.name,
                 value);
        if (choice.value_or(Checksums::check) == Checksums::check) return "";
        return fmt::format("checksums = \"{}\"\n", checksums_names.at(static_cast<size_t>(*choice)));
    }

    std::string dpdk_keys(const Interface& interface) {
        std::string text;
        if (is_false(interface.get("promisc"))) text += "promiscuous = false\n";
        if (is_false(interface.get("multicast"))) text += "multicast = false\n";
        if (const auto own = number(interface, "mtu"))
            text += fmt::format("mtu = {}\n", mtu(interface, *own));
        for (const std::string side : {"rx", "tx"}) {
            const std::string key = side + "-descriptors";
            const auto count = number(interface, key);
            if (!count) continue;
            text += fmt::format("{}_descriptors = {}\n", side,
                                within(32, 32768, *count, interface.name + "'s " + key));
            if (side == "rx") queue_of_thread_ = std::max(queue_of_thread_, *count);
        }
        return text;
    }

    uint64_t mtu(const Interface& interface, uint64_t own) {
        uint64_t larger = own;
        for (const Interface& other : setup_.interfaces) {
            if (!copy_mode_.empty() && other.name == peers_.at(interface.name))
                larger = std::max(own, number_of(other.get("mtu")).value_or(0));
        }
        if (larger != own) note("{}'s mtu becomes that of its peer, because a pair has one.", interface.name);
        return within(68, 16000, larger, interface.name + "'s mtu");
    }

    std::string af_packet_keys(const Interface& interface, std::optional<uint64_t> threads) {
        std::string text = is_true(interface.get("disable-promisc")) ? "promiscuous = false\n" : "";
        const auto ring = number(interface, "ring-size");
        if (!copy_mode_.empty()) {
            queue_of_thread_ = std::max(queue_of_thread_, ring.value_or(0));
        } else if (has_bursts_) {
            text += fmt::format("burst = {}\n", burst(interface, ring, threads));
        }
        return text + filter(interface);
    }

    uint64_t pending_packets() const {
        return number_of(yaml_.get("max-pending-packets")).value_or(usual_pending);
    }

    bool asks_for_bursts() const {
        const auto has_ring = [](const Interface& interface) { return !interface.get("ring-size").empty(); };
        return pending_packets() > usual_pending || std::ranges::any_of(setup_.interfaces, has_ring);
    }

    // What the rings of all its threads held, as Suricata works that out.
    uint64_t burst(const Interface& interface, std::optional<uint64_t> ring,
                   std::optional<uint64_t> threads) {
        const uint64_t rings =
            std::min<uint64_t>(threads.value_or(host_.topology().node_of_cpu.size()), UINT16_MAX);
        const uint64_t packets =
            ring ? std::max(std::min<uint64_t>(*ring, UINT32_MAX) * rings, pending_packets())
                 : 2 * pending_packets();
        return within(1, max_burst, packets, interface.name + "'s burst");
    }

    std::string filter(const Interface& interface) {
        PortSettings port;
        port.origin = interface.name;
        port.filter = yaml_.get("bpf-filter").empty() ? interface.get("bpf-filter") : yaml_.get("bpf-filter");
        if (port.filter.empty()) return "";
        try {
            filter_of_port(port);
        } catch (const InputError& error) {
            note("{}.", error.what());
            return "";
        }
        const char* comment = copy_mode_.empty() ? "" : "  # as before, other frames are not forwarded";
        return "filter = " + toml_text(port.filter) + comment + "\n";
    }

    std::string failure() const {
        if (copy_mode_ != "ips") return "";
        std::string text =
            "\n[failure]\nworker_down = \"drop\"  # as before; \"pass\" keeps the link up while Suricata is "
            "away\n";
        const ExistingConnections existing = existing_connections_of(yaml_);
        if (existing == ExistingConnections::drop) return text;
        return fmt::format("{}existing_connections = \"{}\"  # for the yaml's policy on mid-stream\n", text,
                           existing_connections_names.at(static_cast<size_t>(existing)));
    }

    // Where no port holds a burst, the workers' rings do. They shed from half full, and take hugepages.
    std::string ring_size() {
        constexpr uint64_t longest_queue = 8192;
        if (queue_of_thread_ <= DpdkSettings().ring_size / 2) return "";
        const uint64_t packets = within(1, longest_queue, queue_of_thread_, "The burst that a worker holds");
        return fmt::format("\n[dpdk]\nring_size = {}\n", 2 * packets);
    }

    std::set<unsigned> worker_cpus() const {
        std::vector<std::string> places = yaml_.items("threading.cpu-affinity");  // a list before Suricata 8
        places.emplace_back("threading.cpu-affinity");
        std::set<unsigned> cpus;
        const auto add = [&](const std::string& set) {
            const std::vector<std::string> items = yaml_.items(set + ".cpu");
            for (const std::string& item : items) {
                for (const unsigned cpu : parse_cpu_list(yaml_.get(item)).value_or(std::vector<unsigned>()))
                    cpus.insert(cpu);
            }
            return !items.empty();
        };
        for (const Interface& interface : setup_.interfaces) {
            for (const std::string& place : places) {
                bool has_its_own = false;
                for (const std::string& own :
                     yaml_.items(place + ".worker-cpu-set.interface-specific-cpu-set"))
                    has_its_own |= yaml_.get(own + ".interface") == interface.name && add(own);
                if (!has_its_own) add(place + ".worker-cpu-set");
            }
        }
        return cpus;
    }

    std::string cores() {
        if (!yaml_.is("threading.set-cpu-affinity", true)) return "";
        note(
            "Of the CPU sets, only worker-cpu-set's CPUs are used. The appliance picks its own from the "
            "rest.");
        const std::set<unsigned> cpus = worker_cpus();
        if (cpus.empty()) return "";
        if (!threads_) threads_ = cpus.size();
        return fmt::format("\n[cores]\nworkers = \"{}\"\n", format_cpus(cpus));
    }

    std::string suricata() {
        const std::string given = yaml_.get("default-log-dir");
        const std::filesystem::path log_dir =
            std::filesystem::absolute(given.empty() ? "/var/log/suricata" : given);
        if (threads_ > max_workers)
            note("There were {} threads, and an appliance has up to {}.", *threads_, max_workers);
        std::string text =
            fmt::format("\n[suricata]\nconfig = {}\nlog_dir = {}\nlogs = \"shared\"\nthreads = {}\n",
                        toml_text(path_), toml_text(log_dir.lexically_normal()),
                        std::clamp<size_t>(threads_ ? *threads_ : suggest_threads(host_), 1, max_workers));
        if (const std::string user = yaml_.get("run-as.user"); !user.empty())
            text += "user = " + toml_text(user) + "\n";
        std::vector<std::string> args;
        if (const std::string group = yaml_.get("run-as.group"); !group.empty())
            args = {toml_text("--group"), toml_text(group)};
        for (const std::string& setting : settings_to_change())
            args.insert(args.end(), {toml_text("--set"), toml_text(setting)});
        if (!args.empty()) text += "args = [" + join(args, ", ") + "]\n";
        note_unwritable(log_dir);
        return text;
    }

    // So that Suricata does under the appliance what it did before.
    std::vector<std::string> settings_to_change() const {
        std::vector<std::string> settings;
        if (yaml_.is("threading.set-cpu-affinity", true))
            settings.emplace_back("threading.set-cpu-affinity=no");
        const auto strips = [](const Interface& interface) {
            return is_true(interface.get("vlan-strip-offload"));
        };
        if (is_dpdk() && std::ranges::all_of(setup_.interfaces, strips))
            settings.emplace_back("vlan.use-for-tracking=no");
        for (const std::string& mapping : yaml_.items("multi-detect.mappings")) {
            const auto interface =
                std::ranges::find(setup_.interfaces, yaml_.get(mapping + ".device"), &Interface::name);
            if (interface != setup_.interfaces.end() && link_of(*interface) != interface->name)
                settings.push_back(mapping + ".device=" + link_of(*interface));
        }
        return settings;
    }

    void note_unwritable(const std::filesystem::path& log_dir) {
        std::set<std::string> folders{log_dir};
        for (const std::string& output : yaml_.outputs()) {
            folders.insert((log_dir / yaml_.get(output + ".filename")).parent_path());
            for (const char* key : {".dir", ".certs-log-dir"})
                folders.insert(log_dir / yaml_.get(output + key));
        }
        for (const auto& [key, value] : yaml_.values()) {
            if (key.starts_with("datasets.") && key.ends_with(".state") && value.starts_with('/'))
                folders.insert(std::filesystem::path(value).parent_path());
        }
        std::vector<std::string> open{"/var/log/suricata/", "/var/lib/suricata/", "/run/", "/var/run/",
                                      "/dev/"};
        const size_t usual = open.size();
        for (const std::string& folder : folders) {
            const std::string inside = (std::filesystem::path(folder) / "").lexically_normal();
            if (std::ranges::none_of(open, [&](const std::string& each) { return inside.starts_with(each); }))
                open.push_back(inside);
        }
        if (open.size() > usual)
            note(
                "The service may not write everywhere. With systemctl edit dpdk-ids-lb, add: "
                "ReadWritePaths={}",
                join({open.begin() + static_cast<long>(usual), open.end()}, " "));
    }

    // The same as --check and the start will say, so the yaml is read again with the new suricata.args.
    void note_what_is_lost(Settings settings) {
        settings.folder = std::filesystem::current_path();
        for (const std::string& lost :
             name_lost_settings(SuricataYaml::read(settings).value_or(yaml_), settings))
            note("{}.", lost);
    }

    void note_what_has_no_meaning() {
        for (const Interface& interface : setup_.interfaces) {
            std::map<std::string_view, std::vector<std::string>> keys_by_reason;
            for (const auto& [key, value] : interface.options) {
                const SuricataSetting* row =
                    find_suricata_setting(is_dpdk() ? Place::dpdk : Place::af_packet, key);
                if (row == nullptr) keys_by_reason["Suricata 8 has no such key"].push_back(key);
                if (row != nullptr && row->fate == Fate::no_meaning)
                    keys_by_reason[row->words].push_back(key);
            }
            for (const auto& [reason, keys] : keys_by_reason)
                note("There is no use for {}'s {}: {}.", interface.name, join(keys, ", "), reason);
        }
        for (const auto& [key, value] : yaml_.values()) {
            const bool is_for_eal = key.starts_with("dpdk.eal-params.");
            if (value.empty() || (is_for_eal && (!is_dpdk() || key.ends_with(".proc-type")))) continue;
            const SuricataSetting* row =
                find_suricata_setting(Place::yaml, is_for_eal ? "dpdk.eal-params" : key);
            if (row != nullptr && row->fate == Fate::no_meaning)
                note("There is no use for {}: {}.", key, row->words);
        }
    }

    static constexpr uint64_t usual_pending = 1024;

    const Host& host_;
    std::string path_;
    SuricataYaml yaml_;
    CaptureSetup setup_ = CaptureSetup::likeliest(yaml_, host_);
    bool has_bursts_ = asks_for_bursts();
    uint64_t queue_of_thread_ = 0;  // the longest, in packets, where no port holds a burst
    std::string copy_mode_;         // empty for none
    std::map<std::string, std::string> peers_;
    std::optional<size_t> threads_ = 0;  // nothing if any interface has "auto"
    std::vector<std::string> notes_;
};

}  // namespace

Json migrate_config(const Host& host, const std::string& yaml_path) {
    Settings settings;
    settings.folder = std::filesystem::current_path();
    settings.suricata.config = std::filesystem::absolute(yaml_path).lexically_normal();
    if (access(yaml_path.c_str(), R_OK) != 0)
        throw InputError(fmt::format("cannot read {}: {}", yaml_path, error_text()));
    auto yaml = SuricataYaml::read(settings);
    if (!yaml) {
        throw InputError(
            fmt::format("Suricata is not installed, or cannot read {}. See: suricata -c {} --dump-config",
                        yaml_path, quoted(yaml_path)));
    }
    try {
        return Migration(host, settings.suricata.config, *std::move(yaml)).result();
    } catch (const InputError& error) {
        throw InputError(fmt::format("cannot carry {} over: {}", yaml_path, error.what()));
    }
}

}  // namespace idslb
