#pragma once

#include "cli/doctor/host.hpp"
#include "config/suricata_yaml.hpp"

namespace idslb {

// The interfaces of a suricata.yaml's af-packet or dpdk section.
struct CaptureSetup {
    struct Interface {
        std::string name;
        std::map<std::string, std::string> options;  // with those of "default" that it does not give itself

        std::string get(const std::string& key) const;  // empty if it is absent
    };

    // The yaml does not say which section Suricata was run with, so this gives the likelier. `unused` is the
    // other, unless that is absent or only the stock example. Throws InputError if there is neither.
    static CaptureSetup likeliest(const SuricataYaml& yaml, const Host& host);

    std::string method;
    std::vector<Interface> interfaces;
    std::string unused{};
};

}  // namespace idslb
