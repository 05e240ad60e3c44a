#pragma once

#include <span>

#include "rules/list_reader.hpp"

namespace idslb {

class SuricataYaml;

// Addresses that a block list should leave alone.
struct Networks {
    static Networks private_ranges();
    // Nothing for "any", which says nothing about the site.
    static Networks home_net_of(const SuricataYaml& yaml);

    // Names the first entries of a list that reach into these. Empty if none does.
    std::string covered_by(std::span<const Prefix> list) const;

    std::vector<Prefix> included;
    std::vector<Prefix> excluded{};
};

// One for each block list that reaches into HOME_NET. If there is a block list, this runs Suricata to read
// the yaml.
std::vector<std::string> warnings_of_home_net(const Settings& settings, const ListReader& lists);

}  // namespace idslb
