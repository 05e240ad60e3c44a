#include "api/rule_failures.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"

namespace idslb {
namespace {

struct RuleList {
    std::vector<std::string_view> loaded;
    std::map<std::string, std::string> failed;  // how to name each to an operator
    uint32_t unlisted = 0;
    uint32_t unread_files = 0;
};

// Empty if it has none. A semicolon inside an option's value has a backslash before it.
std::string_view sid_of(std::string_view rule) {
    std::string_view sid;
    for (size_t at = rule.find("sid"); at != std::string_view::npos; at = rule.find("sid", at + 1)) {
        const std::string_view before = trim(rule.substr(0, at));
        const std::string_view after = trim(rule.substr(at + 3));
        const bool starts_option =
            before.ends_with('(') || (before.ends_with(';') && !before.ends_with("\\;"));
        if (!starts_option || !after.starts_with(':')) continue;
        const std::string_view value = trim(after.substr(1));
        sid = value.substr(0, value.find_first_not_of("0123456789"));
    }
    return sid;
}

void add_failed_rule(RuleList& list, std::string_view place, std::string_view rule) {
    const std::string_view sid = sid_of(rule);
    if (sid.empty()) {
        list.failed.emplace(rule, place);
    } else {
        list.failed.emplace(sid, fmt::format("sid {} at {}", sid, place));
    }
}

RuleList parse_rule_list(std::string_view text) {
    RuleList list;
    for (const std::string_view line : split(text, '\n')) {
        const size_t tab = line.find('\t');
        if (tab == std::string_view::npos) continue;
        const std::string_view kind = line.substr(0, tab);
        const std::string_view value = line.substr(tab + 1);
        if (kind == "loaded") {
            list.loaded.push_back(value);
        } else if (kind == "failed") {
            const size_t end_of_place = value.find('\t');
            add_failed_rule(list, value.substr(0, end_of_place), value.substr(end_of_place + 1));
        } else if (kind == "unlisted") {
            list.unlisted = parse_number<uint32_t>(value).value_or(0);
        } else if (kind == "unread_files") {
            list.unread_files = parse_number<uint32_t>(value).value_or(0);
        }
    }
    return list;
}

}  // namespace

std::optional<std::pair<uint32_t, uint32_t>> counts_of_rule_list(std::string_view rule_list) {
    const std::string_view lines = trim(rule_list);
    const std::vector<std::string_view> fields = split(lines.substr(lines.rfind('\n') + 1), '\t');
    if (fields.size() != 3 || fields[0] != "counts") return std::nullopt;
    return std::pair(parse_number<uint32_t>(fields[1]).value_or(0),
                     parse_number<uint32_t>(fields[2]).value_or(0));
}

bool RuleFailures::is_missing(uint32_t sid) const {
    return has_first_list_ && std::ranges::count(loaded_, sid) == 0;
}

std::string RuleFailures::judge(std::string_view rule_list) {
    constexpr size_t most_named = 3;
    const RuleList list = parse_rule_list(rule_list);
    // A process with no rules is reported as that, and shows nothing about the rule set.
    if (list.loaded.empty()) return "";
    if (!has_first_list_) {
        has_first_list_ = true;
        for (const auto& [rule, name] : list.failed) always_failed_.insert(rule);
        unlisted_at_first_ = list.unlisted;
        unread_files_at_first_ = list.unread_files;
    }
    loaded_.clear();
    for (const std::string_view sid : list.loaded) loaded_.push_back(parse_number<uint32_t>(sid).value_or(0));
    // A rule that was mended can break anew. One that was only left out for a while has not been mended.
    for (const std::string_view loaded : list.loaded) {
        const std::string sid(loaded);
        if (!list.failed.contains(sid)) always_failed_.erase(sid);
    }

    std::vector<std::string> names;
    size_t unnamed = list.unlisted - std::min(list.unlisted, unlisted_at_first_);
    for (const auto& [rule, name] : list.failed) {
        if (always_failed_.contains(rule)) continue;
        if (names.size() < most_named) {
            names.push_back(name);
        } else {
            ++unnamed;
        }
    }
    if (unnamed != 0) names.push_back(fmt::format("{} {}", unnamed, names.empty() ? "rules" : "more"));
    if (list.unread_files > unread_files_at_first_)
        names.push_back(fmt::format("{} of its rule files", list.unread_files - unread_files_at_first_));
    return join(names, ", ");
}

}  // namespace idslb
