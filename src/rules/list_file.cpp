#include "rules/list_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "base/error.hpp"
#include "base/text.hpp"
#include "rules/address_line.hpp"

namespace idslb {

namespace {

using Fields = std::vector<std::string_view>;

constexpr std::string_view gaps = " \t\r,;\"";

// A semicolon between two addresses, with no blank, is a spreadsheet's.
size_t start_of_comment(std::string_view line) {
    for (size_t at = 0;; ++at) {
        at = line.find_first_of("#;", at);
        if (at == std::string_view::npos || line[at] == '#') return at;
        const std::string_view before = line.substr(0, at - (line.substr(0, at).ends_with('"') ? 1 : 0));
        const std::string_view after = line.substr(at + (line.substr(at + 1).starts_with('"') ? 2 : 1));
        if (!Prefix::parse(before.substr(before.find_last_of(gaps) + 1)) ||
            !Prefix::parse(after.substr(0, after.find_first_of(gaps))))
            return at;
    }
}

// Commas and quotes separate too: a list that was saved from a spreadsheet has them.
void split_fields(std::string_view line, Fields& fields) {
    fields.clear();
    line = line.substr(0, start_of_comment(line));
    for (size_t at = line.find_first_not_of(gaps); at != std::string_view::npos;) {
        const size_t end = line.find_first_of(gaps, at);
        fields.push_back(line.substr(at, end - at));
        at = line.find_first_not_of(gaps, end);
    }
}

template <typename Take>
void for_each_line(std::string_view text, Take take) {
    Fields fields;
    for (size_t at = 0, number = 1; at < text.size(); ++number) {
        const size_t end = std::min(text.find('\n', at), text.size());
        split_fields(text.substr(at, end - at), fields);
        if (!fields.empty()) take(fields, number);
        at = end + 1;
    }
}

std::optional<std::string> normal_name(std::string_view text) {
    if (text.ends_with('.')) text.remove_suffix(1);
    const std::string_view labels = text.starts_with("*.") ? text.substr(2) : text;
    const auto allowed = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
    };
    const bool valid = !labels.empty() && labels.size() <= 253 && std::ranges::all_of(labels, allowed) &&
                       !labels.starts_with('.') && !labels.ends_with('.') &&
                       labels.find("..") == std::string_view::npos;
    return valid ? std::optional(lowercase(text)) : std::nullopt;
}

// A hosts file has names after the address.
bool is_host_name(std::string_view text) {
    return normal_name(text) && std::ranges::any_of(text, ::isalpha);
}

[[noreturn]] void refuse_name(const std::string& origin, std::string_view text) {
    throw InputError(fmt::format(
        "{} \"{}\" is not a server name. Write example.com, or *.example.com for the names under it; "
        "international names go in their xn-- form",
        origin, as_ascii(text.substr(0, 80))));
}

// What every hosts file says of its own machine.
bool is_local_name(const std::string& name) {
    return name == "localhost" || name == "localhost.localdomain" || name == "local" ||
           name == "broadcasthost" || name == "0.0.0.0" ||
           (name.starts_with("ip6-") && name.find('.') == std::string::npos);
}

void check_count(size_t count, size_t most, const std::string& path) {
    if (count > most) throw InputError(fmt::format("{} has more than {} entries. Shorten it", path, most));
}

}  // namespace

std::vector<Prefix> parse_address_list(std::string_view text, const std::string& path) {
    std::vector<Prefix> prefixes;
    for_each_line(text, [&](const Fields& fields, size_t line) {
        try {
            read_address_line(fields, is_host_name, prefixes);
        } catch (const InputError& error) {
            throw InputError(fmt::format("{}:{}: {}", path, line, error.what()));
        }
        check_count(prefixes.size(), max_prefixes, path);
    });
    return prefixes;
}

std::vector<std::string> parse_name_list(std::string_view text, const std::string& path) {
    std::vector<std::string> names;
    for_each_line(text, [&](const Fields& fields, size_t line) {
        const bool hosts_line = fields.size() > 1 && Prefix::parse(fields[0].substr(0, fields[0].find('%')));
        for (const std::string_view field : std::span(fields).subspan(hosts_line ? 1 : 0)) {
            auto name = normal_name(field);
            if (!name) refuse_name(fmt::format("{}:{}:", path, line), field);
            if (!hosts_line || !is_local_name(*name)) names.push_back(std::move(*name));
        }
        check_count(names.size(), max_names, path);
    });
    return names;
}

std::string parse_name_pattern(const ConfigString& pattern) {
    auto name = normal_name(trim(pattern.text));
    if (!name) refuse_name(pattern.origin, pattern.text);
    return std::move(*name);
}

}  // namespace idslb
