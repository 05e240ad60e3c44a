#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace idslb {

// How many rules are loaded and how many failed, if a worker's list of rules ends by saying so.
std::optional<std::pair<uint32_t, uint32_t>> counts_of_rule_list(std::string_view rule_list);

// Tells the rules that newly fail to load from those that have failed since the appliance started, as
// some do in every public rule set.
class RuleFailures {
public:
    // Takes what a process says of its rules; see IDSLB_RULE_LIST in abi.h.
    // Returns what newly fails in it, or nothing.
    std::string judge(std::string_view rule_list);
    // Whether the latest list lacks that signature. False until there is one.
    bool is_missing(uint32_t sid) const;

private:
    std::vector<uint32_t> loaded_;
    bool has_first_list_ = false;
    std::set<std::string> always_failed_;  // by sid, or by the text of a rule that has none
    uint32_t unlisted_at_first_ = 0;
    uint32_t unread_files_at_first_ = 0;
};

}  // namespace idslb
