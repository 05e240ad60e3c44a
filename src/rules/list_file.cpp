// Decides which form a list file has, and reads it in that form.
#include "rules/list_file.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "rules/lists/entries.hpp"
#include "rules/lists/field_choice.hpp"
#include "rules/lists/json_values.hpp"
#include "rules/lists/table_values.hpp"

namespace idslb {
namespace {

bool is_single_address(std::string_view text) {
    return text.find('/') == std::string_view::npos && Prefix::parse(text);
}

template <typename Entries>
class ListParser {
public:
    using List = ParsedList<typename Entries::Entry>;

    ListParser(std::string_view text, const std::string& path, const ListFields& fields, size_t most)
        : text_(text),
          search_{path, fields.names, Entries::name, Entries::resembles},
          may_lack_fields_(fields.may_be_of_other_file),
          most_(most) {}

    List parse() {
        if (is_json_list(text_)) return parse_json();
        if (!search_.fields.empty()) {
            const auto table = ListTable::find(text_, search_);
            if (table && (!may_lack_fields_ || has_any_field(values_of(*table), search_.fields)))
                return parse_table(*table);
            if (!may_lack_fields_) return parse_list_without_columns();
            search_.fields = {};
        }
        // Whatever reads as a plain list is one, even with commas or tabs in it.
        try {
            return parse_plain();
        } catch (const ListError& error) {
            return parse_table_instead(error);
        }
    }

private:
    static ListValues values_of(const ListTable& table) {
        return [&table](const TakeValue& take) { table.for_each_value(take); };
    }

    List parse_json() {
        const ListValues values = [this](const TakeValue& take) {
            for_each_json_value(text_, search_.path, take);
        };
        if (may_lack_fields_ && !has_any_field(values, search_.fields)) search_.fields = {};
        return take_values(values, FieldChoice(values, search_));
    }

    List parse_table(const ListTable& table) const {
        const FieldChoice choice(values_of(table), search_);
        List list = take_values(values_of(table), choice);
        const auto lengths = choice.column() != 0 ? table.column_of_lengths(choice.column()) : std::nullopt;
        if (lengths) refuse_lengths(choice.first_line(), fmt::format("column {}", *lengths));
        return list;
    }

    [[noreturn]] void refuse_lengths(size_t line, const std::string& field) const {
        throw ListError(search_.path, line,
                        field +
                            " could hold the lengths of the networks. Write them as 192.0.2.0/24, or for "
                            "single hosts name their field in the rule's list_fields");
    }

    // If both forms fail, the one that got further is more likely what was meant.
    List parse_table_instead(const ListError& as_plain) const {
        const auto table = ListTable::find(text_, search_);
        if (!table) throw as_plain;
        try {
            return parse_table(*table);
        } catch (const ListError& as_table) {
            if (as_table.line < as_plain.line) throw as_plain;
            throw;
        }
    }

    List parse_list_without_columns() const {
        List list = parse_plain();
        if (list.entries.empty()) return list;
        throw ListError(
            search_.path, 1,
            fmt::format("list_fields names \"{}\", but the file has no such column. Remove list_fields",
                        search_.fields.front()));
    }

    List parse_plain() const {
        Entries entries;
        size_t first_line = 0;
        for (size_t at = 0, number = 1; at < text_.size(); ++number) {
            const std::string_view line = text_.substr(at, text_.find('\n', at) - at);
            at += line.size() + 1;
            add(entries, &Entries::add_line, line, number);
            if (first_line == 0 && !entries.entries.empty()) first_line = number;
        }
        return finish(std::move(entries), first_line);
    }

    List take_values(const ListValues& values, const FieldChoice& choice) const {
        Entries entries;
        values([&](const ListValue& value) {
            if (value.text.empty() || !choice.takes(value)) return;
            if (!choice.length_field().empty() && is_single_address(value.text))
                refuse_lengths(value.line, fmt::format("\"{}\"", as_ascii(choice.length_field())));
            add(entries, &Entries::add_value, value.text, value.line);
        });
        return finish(std::move(entries), choice.first_line());
    }

    void add(Entries& entries, void (Entries::*take)(std::string_view), std::string_view text,
             size_t line) const {
        try {
            (entries.*take)(text);
        } catch (const InputError& error) {
            throw ListError(search_.path, line, error.what());
        }
        if (entries.entries.size() > most_)
            throw InputError(fmt::format("{} has more than {} entries. Shorten it", search_.path, most_));
    }

    // `first_line` is 0 for a file that holds nothing at all, which is a list like any other.
    List finish(Entries entries, size_t first_line) const {
        const bool is_of_other_kind = entries.is_of_other_kind();
        List list{.entries = std::move(entries.entries), .has_ports = entries.has_ports};
        if (first_line == 0 || (!is_of_other_kind && !list.entries.empty())) return list;
        const char* advice =
            search_.fields.empty() ? "Is it the right file?" : "Check the rule's list_fields";
        list.wrong_kind = fmt::format("{}:{}: the list yields no {}. {}", search_.path, first_line,
                                      Entries::name, is_of_other_kind ? Entries::other_kind : advice);
        return list;
    }

    std::string_view text_;
    ListSearch search_;
    bool may_lack_fields_;
    size_t most_;
};

template <typename Entry>
std::vector<Entry> entries_of_right_kind(ParsedList<Entry> list) {
    if (!list.wrong_kind.empty()) throw InputError(list.wrong_kind);
    return std::move(list.entries);
}

}  // namespace

ParsedList<Prefix> read_address_list(std::string_view text, const std::string& path,
                                     const ListFields& fields) {
    return ListParser<AddressEntries>(text, path, fields, max_prefixes).parse();
}

ParsedList<std::string> read_name_list(std::string_view text, const std::string& path,
                                       const ListFields& fields) {
    return ListParser<NameEntries>(text, path, fields, max_names).parse();
}

std::vector<Prefix> parse_address_list(std::string_view text, const std::string& path,
                                       const ListFields& fields) {
    return entries_of_right_kind(read_address_list(text, path, fields));
}

std::vector<std::string> parse_name_list(std::string_view text, const std::string& path,
                                         const ListFields& fields) {
    return entries_of_right_kind(read_name_list(text, path, fields));
}

std::string parse_name_pattern(const ConfigString& pattern) {
    try {
        return parse_server_name(trim(pattern.text));
    } catch (const InputError& error) {
        throw InputError(pattern.origin + " " + error.what());
    }
}

}  // namespace idslb
