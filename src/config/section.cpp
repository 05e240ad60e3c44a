#include "config/section.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <toml++/toml.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace idslb {

struct Section::Place {
    std::shared_ptr<const toml::table> document;
    const toml::table* table;  // null if absent
    std::string path;
    std::string prefix;

    const toml::node* find(const std::string& key) const {
        return table != nullptr ? table->get(key) : nullptr;
    }
};

namespace {

std::string syntax_hint(std::string_view text, size_t line_number) {
    const auto lines = split(text, '\n');
    const std::string_view line = trim(line_number - 1 < lines.size() ? lines[line_number - 1] : "");
    const auto contains = [line](std::string_view part) { return line.find(part) != std::string_view::npos; };
    if (contains("\u201c") || contains("\u201d") || contains("\u2018")) return ". Use straight quotes (\")";
    if (line == "[port]" || line == "[rule]") return fmt::format(". Write [{}] for each", line);
    if (contains("\\")) return ". Put text with backslashes in single quotes";
    if (contains("=") && !contains("\"") && !contains("'"))
        return ". Text needs quotes, as in mode = \"ips\"";
    if (contains(":") && !contains("=")) return ". This file is TOML: write key = value";
    return "";
}

// The TOML library recurses on each part of a dotted key, without a limit of its own.
void refuse_deep_keys(std::string_view text, const std::string& path) {
    constexpr std::ptrdiff_t max_dots = 2000;
    size_t number = 0;
    for (const std::string_view line : split(text, '\n')) {
        ++number;
        if (std::ranges::count(line, '.') > max_dots) {
            throw InputError(
                fmt::format("{}:{}: more than {} dots on one line; break it up", path, number, max_dots));
        }
    }
}

}  // namespace

Section Section::parse(std::string_view text, const std::string& path, const Keys& keys) {
    refuse_deep_keys(text, path);
    try {
        const auto document = std::make_shared<const toml::table>(toml::parse(text));
        return {std::make_shared<Place>(document, document.get(), path, ""), keys};
    } catch (const toml::parse_error& error) {
        const size_t line = error.source().begin.line;
        throw InputError(
            fmt::format("{}:{}: {}{}", path, line, error.description(), syntax_hint(text, line)));
    }
}

Section::Section(std::shared_ptr<const Place> place, const Keys& keys) : place_(std::move(place)) {
    if (place_->table == nullptr) return;
    for (const auto& entry : *place_->table) {
        const std::string key(entry.first.str());
        if (std::ranges::find(keys, key) != keys.end()) continue;
        if (!place_->prefix.empty() && (key == "mode" || key == "name")) {
            refuse(key, "is not a setting here. Move it above the first [section]");
        }
        const auto meant = closest(key, keys);
        refuse(key, meant ? fmt::format("is not a setting. Did you mean \"{}\"?", *meant)
                          : "is not a setting. Those here are: " + join(keys, ", "));
    }
}

Section Section::table(const std::string& key, const Keys& keys) const {
    const toml::node* node = place_->find(key);
    if (node != nullptr && !node->is_table()) refuse_type(key, fmt::format("a section: write [{}]", key));
    const toml::table* found = node != nullptr ? node->as_table() : nullptr;
    return {std::make_shared<Place>(place_->document, found, place_->path, key + "."), keys};
}

std::vector<Section> Section::tables(const std::string& key, const Keys& keys) const {
    const toml::node* node = place_->find(key);
    if (node == nullptr) return {};
    if (!node->is_array_of_tables()) refuse_type(key, fmt::format("a list of sections: write [[{}]]", key));
    std::vector<Section> found;
    for (const toml::node& item : *node->as_array()) {
        found.push_back(
            {std::make_shared<Place>(place_->document, item.as_table(), place_->path, key + "."), keys});
    }
    return found;
}

bool Section::has(const std::string& key) const {
    return place_->find(key) != nullptr;
}

bool Section::is_word(const std::string& key, std::string_view word) const {
    return has(key) && lowercase(trim(place_->find(key)->value_exact<std::string>().value_or(""))) == word;
}

std::optional<std::string> Section::text(const std::string& key) const {
    if (!has(key)) return std::nullopt;
    auto value = place_->find(key)->value_exact<std::string>();
    if (!value) refuse_type(key, "text in quotes");
    if (trim(*value).empty()) refuse(key, "is empty. Give it a value or remove it");
    if (value->find('\0') != std::string::npos) refuse(key, "holds a NUL character");
    return std::string(trim(*value));
}

std::optional<std::string> Section::path(const std::string& key) const {
    const auto value = text(key);
    if (!value) return std::nullopt;
    return (std::filesystem::path(folder()) / *value).string();
}

std::vector<std::string> Section::paths(const std::string& key) const {
    if (!has(key)) return {};
    if (!place_->find(key)->is_array()) return {path(key).value_or("")};
    std::vector<std::string> values = texts(key).value_or(std::vector<std::string>());
    for (std::string& value : values) {
        if (value.empty()) refuse(key, "holds an empty text");
        value = std::filesystem::path(folder()) / value;
    }
    return values;
}

std::optional<std::vector<std::string>> Section::texts(const std::string& key) const {
    if (!has(key)) return std::nullopt;
    const std::string expected = R"(a list of texts, such as ["a", "b"])";
    const toml::array* items = place_->find(key)->as_array();
    if (items == nullptr) refuse_type(key, expected);
    std::vector<std::string> values;
    for (const toml::node& item : *items) {
        const auto value = item.value_exact<std::string>();
        if (!value) refuse_type(key, expected);
        if (value->find('\0') != std::string::npos) refuse(key, "holds a NUL character");
        values.push_back(*value);
    }
    return values;
}

std::optional<bool> Section::flag(const std::string& key) const {
    if (!has(key)) return std::nullopt;
    const auto value = place_->find(key)->value_exact<bool>();
    if (!value) refuse_type(key, "true or false, without quotes");
    return value;
}

std::optional<size_t> Section::choice(const std::string& key, std::span<const std::string_view> names) const {
    const auto value = text(key);
    if (!value) return std::nullopt;
    const auto found = std::ranges::find(names, lowercase(*value));
    if (found == names.end()) {
        refuse(key, fmt::format(R"(cannot be "{}". Use one of "{}")", *value,
                                join({names.begin(), names.end()}, "\", \"")));
    }
    return found - names.begin();
}

std::optional<int64_t> Section::integer(const std::string& key, int64_t least, int64_t most) const {
    if (!has(key)) return std::nullopt;
    const auto value = place_->find(key)->value_exact<int64_t>();
    if (!value) refuse_type(key, "a whole number, without quotes");
    if (*value < least || *value > most)
        refuse(key, fmt::format("is {}. It must be from {} to {}", *value, least, most));
    return value;
}

std::optional<std::vector<uint16_t>> Section::numbers(const std::string& key, uint16_t least,
                                                      uint16_t most) const {
    if (!has(key)) return std::nullopt;
    const std::string expected = fmt::format("a list of numbers from {} to {}, in [ ]", least, most);
    const toml::array* items = place_->find(key)->as_array();
    if (items == nullptr) refuse_type(key, expected);
    std::vector<uint16_t> values;
    for (const toml::node& item : *items) {
        const auto value = item.value_exact<int64_t>();
        if (!value || *value < least || *value > most) refuse_type(key, expected);
        values.push_back(static_cast<uint16_t>(*value));
    }
    return values;
}

// Text, or a bare number as text.
std::optional<std::string> Section::quantity(const std::string& key, const std::string& expected) const {
    if (!has(key)) return std::nullopt;
    if (const auto bare = place_->find(key)->value_exact<int64_t>()) return std::to_string(*bare);
    if (!place_->find(key)->is_string()) refuse_type(key, expected);
    return text(key);
}

std::optional<uint32_t> Section::choices(const std::string& key,
                                         std::span<const std::string_view> names) const {
    const auto written = texts(key);
    if (!written) return std::nullopt;
    uint32_t bits = 0;
    for (const std::string& name : *written) {
        const auto found = std::ranges::find(names, lowercase(name));
        if (found == names.end())
            refuse(key, fmt::format("cannot hold \"{}\". Choose from: {}", name,
                                    join({names.begin(), names.end()}, ", ")));
        bits |= 1U << (found - names.begin());
    }
    return bits;
}

std::optional<Nanoseconds> Section::duration(const std::string& key, Nanoseconds least,
                                             Nanoseconds most) const {
    const auto expected =
        fmt::format(R"(a time from "{}" to "{}")", format_duration(least), format_duration(most));
    const auto written = quantity(key, expected);
    if (!written) return std::nullopt;
    const auto value = parse_duration(*written);
    if (!value || *value < least || *value > most) refuse_type(key, expected);
    return value;
}

std::optional<uint64_t> Section::size(const std::string& key, uint64_t least, uint64_t most) const {
    const auto expected = fmt::format(R"(a size from "{}" to "{}")", format_size(least), format_size(most));
    const auto written = quantity(key, expected);
    if (!written) return std::nullopt;
    const auto value = parse_size(*written);
    if (!value || *value < least || *value > most) refuse_type(key, expected);
    return value;
}

std::vector<unsigned> Section::cpus(const std::string& key) const {
    const std::string expected = "a list of CPUs, such as \"2-5,8\"";
    const auto written = quantity(key, expected);
    if (!written) return {};
    const auto value = parse_cpu_list(*written);
    if (!value) refuse_type(key, expected);
    return *value;
}

std::string Section::folder() const {
    return std::filesystem::absolute(place_->path).parent_path().string();
}

std::string Section::origin(const std::string& key) const {
    const toml::node* node = has(key) ? place_->find(key) : place_->table;
    return fmt::format("{}:{}", place_->path, node != nullptr ? std::max(node->source().begin.line, 1U) : 1);
}

void Section::refuse(const std::string& key, const std::string& problem) const {
    throw InputError(fmt::format("{}: {}{} {}", origin(key), place_->prefix, key, problem));
}

void Section::refuse_type(const std::string& key, const std::string& expected) const {
    refuse(key, "must be " + expected);
}

}  // namespace idslb
