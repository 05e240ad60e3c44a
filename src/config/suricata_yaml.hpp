#pragma once

#include <functional>
#include <map>

#include "config/settings.hpp"

namespace idslb {

// A suricata.yaml as Suricata itself reads it, with its includes and the options in suricata.args.
class SuricataYaml {
public:
    // Nothing if Suricata cannot be run, or cannot read it.
    static std::optional<SuricataYaml> read(const Settings& settings);
    // From the output of --dump-config.
    explicit SuricataYaml(std::string_view dump);

    // Keys are such as "af-packet.0.interface". An absent one reads as empty.
    std::string get(const std::string& key) const;
    bool is(const std::string& key, bool wanted) const;
    const std::map<std::string, std::string>& values() const { return values_; }
    // The keys of a list's items.
    std::vector<std::string> items(const std::string& list) const;
    // The keys of the enabled outputs, such as "outputs.1.eve-log".
    std::vector<std::string> outputs() const;
    // Of its entry in a list such as "af-packet", with those of "default" that it does not give itself.
    std::map<std::string, std::string> keys_of_interface(const std::string& list,
                                                         const std::string& device) const;

    std::string command_socket() const;  // empty if it is off
    uint16_t community_seed() const;
    // As patterns. As Suricata finds them: -S stands in for the yaml's list, and -s adds to it.
    std::vector<std::string> rule_files(const Settings& settings) const;
    // Empty unless the rules keep state that the instances would each see a part of.
    std::string warning_of_split_state(const Settings& settings) const;

private:
    std::map<std::string, std::string> values_;
};

// Whether a signature, or a line of threshold.config, counts or remembers across workers.
bool keeps_state_across_flows(std::string_view line, BalanceKey key);

std::vector<std::string> files_matching(const std::string& pattern);
size_t count_lines(const std::vector<std::string>& patterns,
                   const std::function<bool(std::string_view)>& counts);

}  // namespace idslb
