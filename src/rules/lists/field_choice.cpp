#include "rules/lists/field_choice.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "rules/text_lines.hpp"

namespace idslb {
namespace {

// A column goes by its name or its number, and a key by its name with any of the keys above it.
bool is_in_field(const ListValue& value, std::string_view wanted) {
    if (value.column != 0 && parse_number<size_t>(wanted) == value.column) return true;
    if (value.field.size() < wanted.size()) return false;
    const std::string_view above = value.field.substr(0, value.field.size() - wanted.size());
    if (!above.empty() && (value.column != 0 || !above.ends_with('.'))) return false;
    return std::ranges::equal(value.field.substr(above.size()), wanted, {}, ascii_lower, ascii_lower);
}

bool is_in_any_field(const ListValue& value, std::span<const std::string> fields) {
    return std::ranges::any_of(fields, [&](const std::string& field) { return is_in_field(value, field); });
}

// Such as "prefix_length": 24.
bool is_named_length(const ListValue& value) {
    static constexpr auto names =
        std::to_array<std::string_view>({"bits", "cidr", "length", "mask", "masklen", "netmask", "prefix",
                                         "prefix_len", "prefix_length", "prefixlen", "prefixlength"});
    return std::ranges::any_of(names, [&value](std::string_view name) { return is_in_field(value, name); }) &&
           parse_number<uint8_t>(value.text.substr(value.text.starts_with('/') ? 1 : 0));
}

}  // namespace

FieldChoice::FieldChoice(const ListValues& values, const ListSearch& search) : wanted_(search.fields) {
    std::vector<std::string> missing(wanted_.begin(), wanted_.end());
    values([&](const ListValue& value) {
        if (first_line_ == 0) first_line_ = value.line;
        std::erase_if(missing, [&value](const std::string& field) { return is_in_field(value, field); });
        if (!is_in_any_field(value, wanted_) && search.resembles_entry(value.text)) note_holder(value);
        if (wanted_.empty() && length_field_.empty() && is_named_length(value)) length_field_ = value.field;
    });
    // A feed may have no entry under one of its keys today. That is an error only if it could hide others.
    if (!missing.empty() && !holders_.empty())
        throw ListError(search.path, holders_.front().line,
                        fmt::format("list_fields names \"{}\", which the file lacks. It has {} in {}",
                                    missing.front(), search.entries, describe_holders()));
    if (wanted_.empty() && holders_.size() > 1)
        throw ListError(
            search.path, holders_[1].line,
            fmt::format("there are {} in more than one field: {}. Name those to read in the rule's "
                        "list_fields",
                        search.entries, describe_holders()));
}

bool FieldChoice::takes(const ListValue& value) const {
    if (!wanted_.empty()) return is_in_any_field(value, wanted_);
    return !holders_.empty() && holders_.front().has(value);
}

void FieldChoice::note_holder(const ListValue& value) {
    constexpr size_t most_told = 8;
    if (holders_.size() == most_told) return;
    if (std::ranges::none_of(holders_, [&value](const Holder& holder) { return holder.has(value); }))
        holders_.push_back({std::string(value.field), value.column, value.line});
}

std::string FieldChoice::describe_holders() const {
    std::vector<std::string> names;
    for (const Holder& holder : holders_) {
        const bool is_numbered = holder.field.empty() && holder.column != 0;
        names.push_back(is_numbered ? fmt::format("column \"{}\"", holder.column)
                                    : fmt::format("\"{}\"", as_ascii(holder.field.substr(0, 80))));
    }
    return join(names, ", ");
}

bool has_any_field(const ListValues& values, std::span<const std::string> fields) {
    bool found = false;
    values([&](const ListValue& value) { found |= is_in_any_field(value, fields); });
    return found;
}

}  // namespace idslb
