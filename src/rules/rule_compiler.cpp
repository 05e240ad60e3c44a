// RuleSet::compile: from settings and list files to what the packet path runs.
#include <fmt/ranges.h>
#include <zlib.h>

#include <algorithm>
#include <list>

#include "base/error.hpp"
#include "base/text.hpp"
#include "config/settings.hpp"
#include "rules/list_reader.hpp"
#include "rules/rule_set.hpp"
#include "rules/simple_filter.hpp"

namespace idslb {

namespace {

std::vector<std::string> names_of(const RuleSettings& rule, ListReader& lists) {
    std::vector<std::string> names;
    if (rule.server_names_file) names = lists.names(rule);
    std::ranges::transform(rule.server_names, std::back_inserter(names), parse_name_pattern);
    std::ranges::sort(names);
    names.erase(std::ranges::unique(names).begin(), names.end());
    return names;
}

uint32_t digest_of_identity(const std::string& identity) {
    const auto sum = crc32_z(0, reinterpret_cast<const Bytef*>(identity.data()), identity.size());
    return std::max<uint32_t>(sum, 1);
}

// A position is no identity: a flow that matched "rule-1" has not matched whatever is put there next.
std::string identity_of(const RuleSettings& rule) {
    if (rule.is_named) return "name " + rule.name;
    std::string conditions = fmt::format(
        "{:?} {:?} {:?} {} / {}", join(words_of_filter(rule.filter.text), " "), rule.addresses_file.text,
        rule.server_names_file.text, fmt::join(rule.links, ","), fmt::join(rule.vlans, ","));
    for (const ConfigString& name : rule.server_names) conditions += fmt::format(" name {:?}", name.text);
    for (const ConfigString& expression : rule.payload)
        conditions += fmt::format(" payload {:?}", expression.text);
    return conditions;
}

bool limits_addresses(const RuleSettings& rule) {
    if (rule.addresses_file) return true;
    if (const auto patterns = patterns_of_filter(rule.filter.text)) {
        return std::ranges::all_of(*patterns, [](const FlowPattern& pattern) {
            return std::ranges::any_of(pattern.addresses,
                                       [](const auto& prefix) { return prefix && prefix->length != 0; });
        });
    }
    const std::vector<std::string> words = words_of_filter(rule.filter.text);
    for (size_t i = 0; i < words.size(); ++i) {
        const bool negated =
            std::any_of(words.begin(), words.begin() + static_cast<std::ptrdiff_t>(i),
                        [](const std::string& word) { return word == "not" || word == "!"; });
        if (Prefix::parse(words[i]) && !negated) return true;
    }
    return false;
}

std::shared_ptr<const FilterIndex> index_of(const std::vector<RuleSettings>& rules) {
    if (rules.size() < 2) return nullptr;
    auto index = std::make_shared<FilterIndex>();
    for (size_t i = 0; i < rules.size(); ++i) index->add(static_cast<uint16_t>(i), rules[i].filter.text);
    return index;
}

// Without a `cache`, the names are only read.
RuleSet compile_rules(const Settings& settings, ListReader& lists, unsigned threads,
                      const std::optional<NameCache>& cache) {
    RuleSet set;
    set.bypass = settings.bypass;
    if (settings.bypass.filter) set.shunt_filter.emplace(settings.bypass.filter);

    set.index = index_of(settings.rules);
    if (settings.failure.kernel_forwards) set.address_lists.resize(settings.rules.size());

    std::list<std::vector<std::string>> name_lists;
    std::vector<Patterns::Entry> all_names;
    std::vector<Patterns::Entry> expressions;
    for (const RuleSettings& given : settings.rules) {
        const auto position = static_cast<uint16_t>(set.rules.size());
        // Such a flow must still reach Suricata, which may have an alert to raise for it.
        const bool is_unenforced = given.action == Action::block && settings.mode != Mode::ips;
        const size_t earlier_problems = lists.problems().size();
        Rule& rule =
            set.rules.emplace_back(Rule{.id = static_cast<RuleId>(position + 1),
                                        .name = given.name,
                                        .identity = identity_of(given),
                                        .digest = digest_of_identity(identity_of(given)),
                                        .action = is_unenforced ? Action::inspect : given.action,
                                        .links = given.links,
                                        .vlans = given.vlans,
                                        .is_unenforced = is_unenforced,
                                        .reads_name = given.server_names_file || !given.server_names.empty(),
                                        .reads_payload = !given.payload.empty(),
                                        .position = position});
        const auto warn = [&](const char* text) {
            set.warnings.push_back(fmt::format("{}: rule \"{}\" {}", given.origin, rule.name, text));
        };
        const auto warn_of_empty = [&](const char* text) {
            if (lists.problems().size() == earlier_problems) warn(text);
        };
        if (is_unenforced)
            warn("blocks only in mode ips. Its flows are inspected, and counted as unenforced");
        if (given.filter) rule.filter.emplace(given.filter);
        if (given.addresses_file) {
            auto prefixes = lists.addresses(given);
            if (prefixes.empty()) warn_of_empty("matches nothing: its addresses_file is empty");
            rule.addresses = std::make_shared<const AddressSet>(prefixes);
            if (settings.failure.kernel_forwards)
                set.address_lists[position] =
                    std::make_shared<const std::vector<Prefix>>(std::move(prefixes));
        }
        for (const std::string& name : name_lists.emplace_back(names_of(given, lists)))
            all_names.push_back({&name, &given.origin, position});
        for (const ConfigString& expression : given.payload)
            expressions.push_back({&expression.text, &expression.origin, position});

        if (all_names.size() > max_names)
            throw InputError(
                fmt::format("{}: the rules up to here have more than {} names", given.origin, max_names));
        if (rule.reads_name && name_lists.back().empty())
            warn_of_empty("matches nothing: its server_names_file is empty");
        if (rule.action != Action::inspect && !given.filter && !given.addresses_file &&
            !rule.reads_content() && rule.links.empty() && rule.vlans.empty())
            warn("has no condition, so it takes every flow that no earlier rule does away from Suricata");
        if (rule.action == Action::bypass && rule.reads_content() && !limits_addresses(given)) {
            warn(
                "lets anyone skip inspection, because a client chooses its own server name and payload. "
                "Limit its addresses with filter or addresses_file");
        }
    }
    std::ranges::move(lists.take_warnings(), std::back_inserter(set.warnings));
    if (cache) set.names = Patterns::of_names(all_names, threads, *cache);
    set.payloads = Patterns::of_expressions(expressions, threads);
    return set;
}

}  // namespace

RuleSet RuleSet::compile(const Settings& settings, ListReader& lists, unsigned threads, bool caches) {
    return compile_rules(settings, lists, threads, NameCache(settings.state_dir, caches));
}

RuleSet RuleSet::compile(const Settings& settings, unsigned threads) {
    ListReader lists(settings);
    return compile(settings, lists, threads);
}

void RuleSet::check(const Settings& settings, ListReader& lists) {
    compile_rules(settings, lists, 0, std::nullopt);
}

}  // namespace idslb
