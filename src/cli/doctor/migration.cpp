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
#include "rules/filter.hpp"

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
        for (Interface& interface : setup_.interfaces) body += port(interface);
        if (copy_mode_ == "ips")
            body +=
                "\n[failure]\nworker_down = \"drop\"  # as before; \"pass\" keeps the link up while Suricata "
                "is away\n";
        body += cores();
        body += suricata();
        for (Interface& interface : setup_.interfaces) body += rules(interface);
        note_the_rest();

        std::string head =
            printable(fmt::format("# From the {} set-up in {}", setup_.method, path_)) +
            "\n# Check it with: dpdk-ids-lb --config FILE --check, then idslbctl --config FILE doctor\n";
        if (!notes_.empty()) head += "#\n# Not carried over:\n";
        for (const std::string& each : notes_) head += "#   " + printable(each) + "\n";
        parse_settings(body, "the sensor.toml for it");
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
        for (Interface& interface : setup_.interfaces) {
            const std::string mode = lowercase(interface.take("copy-mode"));
            const std::string peer = interface.take("copy-iface");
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

    std::string port(Interface& interface) {
        std::string text = "\n[[port]]\ndevice = " + toml_text(interface.name) + "\n";
        const auto name_of = [](const std::string& device) {
            return port_of_device(device, "the yaml").name;
        };
        if (!copy_mode_.empty()) text += "peer = " + toml_text(name_of(peers_.at(interface.name))) + "\n";
        text += "link = " + toml_text(link_of(interface)) + "\n";
        if (link_of(interface) != interface.name)
            note("eve's in_iface becomes \"{}\" for {}. The new field in_port names the port.",
                 link_of(interface), interface.name);
        const SuricataYaml flags(fmt::format("off = {}\non = {}\nmulticast = {}",
                                             interface.take("disable-promisc"), interface.take("promisc"),
                                             interface.take("multicast")));
        if (flags.is("off", true) || flags.is("on", false)) text += "promiscuous = false\n";
        if (flags.is("multicast", false)) text += "multicast = false\n";
        for (std::string key : {"mtu", "rx-descriptors", "tx-descriptors"}) {
            const auto number = parse_number<unsigned>(interface.take(key));
            std::ranges::replace(key, '-', '_');
            if (number) text += fmt::format("{} = {}\n", key, *number);
        }
        const auto threads = parse_number<unsigned>(interface.take("threads"));
        threads_ = threads && threads_ ? std::optional(*threads_ + *threads) : std::nullopt;
        return text;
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
        // The appliance pins the threads.
        if (yaml_.is("threading.set-cpu-affinity", true))
            args.insert(args.end(), {toml_text("--set"), toml_text("threading.set-cpu-affinity=no")});
        if (!args.empty()) text += "args = [" + join(args, ", ") + "]\n";
        note_unwritable(log_dir);
        return text;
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

    // A flow is inspected if either direction matches, so that no alert is lost to the difference.
    std::string rules(Interface& interface) {
        const std::string own = interface.take("bpf-filter");
        const std::string filter = yaml_.get("bpf-filter").empty() ? own : yaml_.get("bpf-filter");
        if (filter.empty()) return "";
        const auto refuse = [&](const std::string& why) {
            note("{}'s bpf-filter is left out, so all its traffic is inspected: {}.", interface.name, why);
            return "";
        };
        if (!copy_mode_.empty())
            return refuse("inline, it kept packets from being forwarded. Write a [[rule]]");
        const std::string link = link_of(interface);
        const auto is_on_link = [&](const Interface& other) { return link_of(other) == link; };
        if (std::ranges::count_if(setup_.interfaces, is_on_link) > 1)
            return refuse("it shares a link. Write a [[rule]]");
        const std::vector<std::string> words = words_of_filter(filter);
        for (const char* word : {"[", "len", "less", "greater"}) {
            if (std::ranges::count(words, word) != 0)
                return refuse("it judges each packet, and a rule only a flow's first");
        }
        try {
            const Filter compiled({filter, "the filter"});
        } catch (const InputError& error) {
            return refuse(error.what());
        }
        return fmt::format(
            "\n[[rule]]  # these two stand for its bpf-filter\nname = \"{0}-filter\"\naction = \"inspect\"\n"
            "links = [\"{0}\"]\nfilter = {1}\n\n[[rule]]\nname = \"{0}-rest\"\naction = \"bypass\"\nlinks = "
            "[\"{0}\"]\n",
            link, toml_text(filter));
    }

    void note_the_rest() {
        for (const Interface& interface : setup_.interfaces) {
            std::vector<std::string> keys;
            for (const auto& [key, value] : interface.options) {
                if (key.starts_with("ebpf") || key.starts_with("xdp") || key == "bypass") {
                    note("{}'s {} is not used. The appliance bypasses by itself, and by [[rule]] entries.",
                         interface.name, key);
                } else {
                    keys.push_back(key);
                }
            }
            if (!keys.empty())
                note("The appliance sets up {}'s queues itself, without: {}.", interface.name,
                     join(keys, ", "));
        }
        for (const auto& [key, value] : yaml_.values()) {
            if (setup_.method == "dpdk" && key.starts_with("dpdk.eal-params.") &&
                !key.ends_with(".proc-type") && !value.empty())
                note("{} is not used. If it is still needed, put it in dpdk.eal_args or the port's device.",
                     key);
        }
        if (!yaml_.get("pid-file").empty())
            note(
                "Nothing writes pid-file. In place of signals, use idslbctl reload-rules and idslbctl "
                "reopen-logs.");
        if (const std::string mode = yaml_.get("runmode"); !mode.empty() && mode != "workers")
            note("runmode {} becomes workers.", mode);
    }

    const Host& host_;
    std::string path_;
    SuricataYaml yaml_;
    CaptureSetup setup_ = CaptureSetup::likeliest(yaml_, host_);
    std::string copy_mode_;  // empty for none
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
