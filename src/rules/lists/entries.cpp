#include "rules/lists/entries.hpp"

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

bool has_letter(std::string_view text) {
    return std::ranges::any_of(text, [](unsigned char letter) { return std::isalpha(letter) != 0; });
}

// A hosts file has names after the address.
bool is_host_name(std::string_view text) {
    return normal_name(text) && has_letter(text);
}

// What every hosts file says of its own machine.
bool is_local_name(const std::string& name) {
    return name == "localhost" || name == "localhost.localdomain" || name == "local" ||
           name == "broadcasthost" || name == "0.0.0.0" ||
           (name.starts_with("ip6-") && name.find('.') == std::string::npos);
}

// Where a hosts file sends the names that it blocks, and those of its own machine.
bool is_hosts_file_address(const Prefix& prefix) {
    static constexpr auto usual =
        std::to_array<std::string_view>({"0.0.0.0", "127.0.0.1", "::", "::1", "127.0.1.1", "255.255.255.255",
                                         "fe00::", "fe80::1", "ff00::", "ff02::1", "ff02::2", "ff02::3"});
    return std::ranges::any_of(usual, [&](std::string_view text) { return Prefix::parse(text) == prefix; });
}

// The host of "192.0.2.1:443" or "[2001:db8::1]:443". Any other value stays as it is.
std::string_view without_port(std::string_view value) {
    const size_t colon = value.rfind(':');
    if (colon == std::string_view::npos || !parse_number<uint16_t>(value.substr(colon + 1))) return value;
    const std::string_view host = value.substr(0, colon);
    if (host.starts_with('[') && host.ends_with(']')) return host.substr(1, host.size() - 2);
    return host.find(':') == std::string_view::npos && host.find('.') != std::string_view::npos ? host
                                                                                                : value;
}

}  // namespace

bool AddressEntries::resembles(std::string_view value) {
    value = without_port(value);
    const std::string_view first = value.substr(0, value.find_first_of(" -/,;"));
    if (first.find(':') != std::string_view::npos) return Prefix::parse(first).has_value();
    return std::ranges::count(first, '.') == 3 && !has_letter(value);
}

void AddressEntries::add_line(std::string_view line) {
    split_fields(line, words_);
    has_remarks_ |= words_.size() > 1;
    if (!words_.empty()) read_address_line(words_, is_host_name, entries);
}

void AddressEntries::add_value(std::string_view value) {
    const std::string_view host = without_port(value);
    has_ports |= host != value;
    has_remarks_ = true;
    split_fields(host, words_);
    if (words_.empty()) words_.push_back(value);
    read_address_line(words_, [](std::string_view) { return false; }, entries);
}

bool AddressEntries::is_of_other_kind() const {
    return has_remarks_ && !entries.empty() && std::ranges::all_of(entries, is_hosts_file_address);
}

bool NameEntries::resembles(std::string_view value) {
    const auto normal = normal_name(without_port(value));
    const size_t dot = normal ? normal->rfind('.') : std::string::npos;
    if (dot == std::string::npos) return false;
    const std::string_view top_level = std::string_view(*normal).substr(dot + 1);
    return top_level.starts_with("xn--") ||
           (top_level.size() > 1 && std::ranges::all_of(top_level, ::isalpha));
}

void NameEntries::add_line(std::string_view line) {
    split_fields(line, words_);
    const bool hosts_line = words_.size() > 1 && Prefix::parse(words_[0].substr(0, words_[0].find('%')));
    for (const std::string_view word : std::span(words_).subspan(hosts_line ? 1 : 0)) {
        std::string normal = parse_server_name(word);
        if (!hosts_line || !is_local_name(normal)) entries.push_back(std::move(normal));
    }
}

void NameEntries::add_value(std::string_view value) {
    const std::string_view host = without_port(value);
    has_ports |= host != value;
    entries.push_back(parse_server_name(host));
}

bool NameEntries::is_of_other_kind() const {
    return !entries.empty() && std::ranges::none_of(entries, has_letter);
}

std::string parse_server_name(std::string_view text) {
    if (auto normal = normal_name(text)) return std::move(*normal);
    throw InputError(fmt::format(
        "\"{}\" is not a server name. Write example.com, or *.example.com for the names under it; "
        "international names go in their xn-- form",
        as_ascii(text.substr(0, 80))));
}

}  // namespace idslb
