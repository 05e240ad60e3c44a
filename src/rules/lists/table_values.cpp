#include "rules/lists/table_values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/text.hpp"
#include "packet/prefix.hpp"

namespace idslb {
namespace {

using Cells = std::vector<std::string>;

std::vector<CsvRow> first_rows_of(std::string_view text, char separator) {
    constexpr size_t enough = 20;
    std::vector<CsvRow> rows;
    try {
        for_each_csv_row(text, separator, "", [&rows](const CsvRow& row) {
            rows.push_back(row);
            return rows.size() < enough;
        });
    } catch (const ListError&) {
        return rows;  // the separator is another, or else the whole reading will tell
    }
    return rows;
}

bool has_entry(const Cells& cells, const ListSearch& search) {
    return std::ranges::any_of(cells, search.resembles_entry);
}

size_t count_filled(const Cells& cells) {
    return cells.size() - static_cast<size_t>(std::ranges::count(cells, ""));
}

// Higher for the separator that sets entries apart in more rows, and then for one that parts the first row.
std::pair<size_t, size_t> fit_of(const std::vector<CsvRow>& rows, const ListSearch& search) {
    const auto parts_an_entry = [&search](const CsvRow& row) {
        return row.cells.size() > 1 && has_entry(row.cells, search);
    };
    return {std::ranges::count_if(rows, parts_an_entry), rows.empty() ? 0 : rows.front().cells.size()};
}

bool names_a_field(const Cells& cells, const ListSearch& search) {
    const auto is_same = [](const std::string& cell, const std::string& field) {
        return !parse_number<size_t>(field) && lowercase(cell) == lowercase(field);
    };
    return std::ranges::find_first_of(cells, search.fields, is_same) != cells.end();
}

// Such as "dst_ip" or "IP Address".
bool is_usual_column_name(const std::string& cell) {
    static constexpr auto usual = std::to_array<std::string_view>(
        {"ip",       "ips",       "ipv4", "ipv6",   "dst",       "src",   "dstip",
         "address",  "addresses", "cidr", "prefix", "network",   "range", "host",
         "hostname", "domain",    "name", "ioc",    "indicator", "value"});
    std::string words = lowercase(cell);
    std::ranges::replace(words, '_', ' ');
    return std::ranges::all_of(split(words, ' '),
                               [](std::string_view word) { return std::ranges::count(usual, word) != 0; });
}

bool starts_with_digit(const std::string& cell) {
    return !cell.empty() && cell.front() >= '0' && cell.front() <= '9';
}

// A first row with a broken entry, or a server's message in place of the list, must not pass for a header.
bool is_header(const Cells& cells, bool has_rows_below, const ListSearch& search) {
    if (names_a_field(cells, search)) return true;
    if (has_entry(cells, search)) return false;
    if (std::ranges::any_of(cells, is_usual_column_name)) return true;
    return has_rows_below && count_filled(cells) > 1 && std::ranges::none_of(cells, starts_with_digit);
}

}  // namespace

std::optional<ListTable> ListTable::find(std::string_view text, const ListSearch& search) {
    char separator = 0;
    std::vector<CsvRow> rows;
    for (const char candidate : {',', '\t', ';'}) {
        std::vector<CsvRow> tried = first_rows_of(text, candidate);
        if (fit_of(tried, search) <= fit_of(rows, search)) continue;
        separator = candidate;
        rows = std::move(tried);
    }
    if (rows.empty()) return std::nullopt;
    ListTable table(text, search.path, separator);
    if (table.find_header(rows, search)) return table;
    if (table.names_.size() == 1 || fit_of(rows, search).first == 0) return std::nullopt;
    return table;
}

bool ListTable::find_header(const std::vector<CsvRow>& first_rows, const ListSearch& search) {
    const bool has_columns = fit_of(first_rows, search).first != 0;
    for (const CsvRow& row : first_rows) {
        // A spreadsheet may have titles above its header, with one cell each.
        const bool is_title = has_columns && count_filled(row.cells) == 1 && !has_entry(row.cells, search);
        if (is_title && !names_a_field(row.cells, search)) continue;
        if (!is_header(row.cells, &row != &first_rows.back(), search)) break;
        names_ = row.cells;
        header_line_ = row.line;
        return true;
    }

    // abuse.ch and IPsum put the header in a comment.
    const CsvRow& first = first_rows.front();
    const std::vector<CsvRow> commented = first_rows_of(first.comment, separator_);
    names_.resize(first.cells.size());
    if (commented.empty() || commented.front().cells.size() != names_.size()) return false;
    if (names_.size() == 1 && !names_a_field(commented.front().cells, search)) return false;
    if (!is_header(commented.front().cells, true, search)) return false;
    names_ = commented.front().cells;
    return true;
}

void ListTable::for_each_value(const TakeValue& take) const {
    for_each_csv_row(text_, separator_, path_, [&](const CsvRow& row) {
        // Files that were joined have the header again.
        if (row.line <= header_line_ || row.cells == names_) return true;
        const auto cells = std::span(row.cells).first(std::min(row.cells.size(), names_.size()));
        const bool is_long = !std::all_of(row.cells.begin() + std::ssize(cells), row.cells.end(),
                                          std::mem_fn(&std::string::empty));
        if (is_long || cells.size() < names_.size())
            throw ListError(
                path_, row.line,
                fmt::format("the table has {} columns, and the row that starts with \"{}\" has {}",
                            names_.size(), as_ascii(cells.front().substr(0, 80)), row.cells.size()));
        for (size_t column = 0; column < cells.size(); ++column)
            take({names_[column], column + 1, cells[column], row.line});
        return true;
    });
}

std::optional<size_t> ListTable::column_of_lengths(size_t column) const {
    std::vector<size_t> candidates(names_.size());
    std::iota(candidates.begin(), candidates.end(), 1);
    bool has_address = false;
    for_each_csv_row(text_, separator_, path_, [&](const CsvRow& row) {
        const auto address = column <= row.cells.size() ? Prefix::parse(row.cells[column - 1]) : std::nullopt;
        if (!address || row.cells[column - 1].find('/') != std::string::npos) return true;
        has_address = true;
        std::erase_if(candidates, [&](size_t other) {
            if (other > row.cells.size()) return true;
            const std::string_view cell = row.cells[other - 1];
            const auto length = parse_number<uint8_t>(cell.substr(cell.starts_with('/') ? 1 : 0));
            return !length || *length > address->length || address->shortened(*length).bits != address->bits;
        });
        return !candidates.empty();
    });
    return has_address && !candidates.empty() ? std::optional(candidates.front()) : std::nullopt;
}

}  // namespace idslb
