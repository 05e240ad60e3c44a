#pragma once

#include "config/section.hpp"

namespace idslb {

struct GivenOption {
    std::string name;  // in full, with its dashes; as it was written if Suricata has no such option
    std::string value;

    bool operator==(const GivenOption&) const = default;
};

// Reads suricata.args as Suricata does, which takes "-vSfile" and any abbreviation that is clear. The words
// of a filter are left out.
std::vector<GivenOption> read_options(const std::vector<std::string>& args);
// Of the last that has this name. Empty if there is none.
std::string value_of_option(const std::vector<std::string>& args, std::string_view name);

// Refuses those that cannot work, and warns of those that would do nothing.
void check_options(const Section& suricata, const std::vector<std::string>& args,
                   std::vector<std::string>& warnings);

}  // namespace idslb
