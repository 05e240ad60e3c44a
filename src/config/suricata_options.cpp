#include "config/suricata_options.hpp"

#include <fmt/core.h>

#include "config/suricata_table.hpp"

namespace idslb {
namespace {

const SuricataSetting* find_option(std::string_view written) {
    if (const SuricataSetting* exact = find_suricata_setting(Place::option, written)) return exact;
    const auto is_meant = [written](const SuricataSetting& row) {
        return row.place == Place::option && written.size() > 2 && row.name.starts_with(written);
    };
    const auto table = suricata_table();
    return std::ranges::count_if(table, is_meant) == 1 ? &*std::ranges::find_if(table, is_meant) : nullptr;
}

// Each adds the options of one word, and returns whether the next word is the last one's value.
bool add_long_option(const std::string& word, std::vector<GivenOption>& options) {
    const size_t sign = word.find('=');
    const std::string written = word.substr(0, sign);
    const SuricataSetting* row = find_option(written);
    options.push_back({row != nullptr ? std::string(row->name) : written,
                       sign != std::string::npos ? word.substr(sign + 1) : ""});
    return row != nullptr && row->takes_value && sign == std::string::npos;
}

bool add_short_options(const std::string& word, std::vector<GivenOption>& options) {
    for (size_t at = 1; at < word.size(); ++at) {
        options.push_back({{'-', word[at]}, ""});
        const SuricataSetting* row = find_option(options.back().name);
        if (row == nullptr) break;
        if (!row->takes_value) continue;
        options.back().value = word.substr(at + 1);
        return at + 1 == word.size();
    }
    return false;
}

}  // namespace

std::vector<GivenOption> read_options(const std::vector<std::string>& args) {
    std::vector<GivenOption> options;
    bool awaits_value = false;
    for (const std::string& word : args) {
        if (awaits_value) {
            options.back().value = word;
            awaits_value = false;
        } else if (word == "--") {
            break;
        } else if (word.starts_with("--")) {
            awaits_value = add_long_option(word, options);
        } else if (word.starts_with('-')) {
            awaits_value = add_short_options(word, options);
        }
    }
    return options;
}

std::string value_of_option(const std::vector<std::string>& args, std::string_view name) {
    std::string value;
    for (const GivenOption& option : read_options(args)) {
        if (option.name == name) value = option.value;
    }
    return value;
}

void check_options(const Section& suricata, const std::vector<std::string>& args,
                   std::vector<std::string>& warnings) {
    for (const GivenOption& option : read_options(args)) {
        const SuricataSetting* row = find_suricata_setting(Place::option, option.name);
        if (row == nullptr) {
            warnings.push_back(
                fmt::format("{}: suricata.args has {}, which is not a known option of Suricata",
                            suricata.origin("args"), option.name));
        } else if (row->fate == Fate::unsupported) {
            suricata.refuse("args", fmt::format("cannot hold {}: {}. Remove it", option.name, row->words));
        } else if (row->fate == Fate::no_meaning) {
            warnings.push_back(fmt::format("{}: {} in suricata.args has no effect: {}. Remove it",
                                           suricata.origin("args"), option.name, row->words));
        }
    }
}

}  // namespace idslb
