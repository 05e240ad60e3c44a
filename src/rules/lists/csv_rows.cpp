#include "rules/lists/csv_rows.hpp"

#include <csv.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/pinned.hpp"
#include "base/text.hpp"

namespace idslb {
namespace {

constexpr size_t max_columns = 1024;

// It is fed a line at a time, because libcsv knows neither comments nor line numbers.
class CsvParser : Pinned {
public:
    explicit CsvParser(char separator) {
        csv_init(&parser_, CSV_STRICT | CSV_REPALL_NL);
        csv_set_delim(&parser_, static_cast<unsigned char>(separator));
        // The library grows a cell by this much at a time, so a small step would make a huge cell slow.
        csv_set_blk_size(&parser_, size_t{1} << 16);
    }
    ~CsvParser() { csv_free(&parser_); }

    // False if a quote is out of place.
    bool feed(std::string_view line) {
        is_within_row = true;
        return csv_parse(&parser_, line.data(), line.size(), add_cell, end_row, this) == line.size() &&
               csv_parse(&parser_, "\n", 1, add_cell, end_row, this) == 1;
    }

    CsvRow row;
    bool is_within_row = false;

private:
    static void add_cell(void* text, size_t size, void* self) {
        std::vector<std::string>& cells = static_cast<CsvParser*>(self)->row.cells;
        if (cells.size() <= max_columns) cells.emplace_back(trim({static_cast<const char*>(text), size}));
    }
    static void end_row(int, void* self) { static_cast<CsvParser*>(self)->is_within_row = false; }

    csv_parser parser_{};
};

}  // namespace

void for_each_csv_row(std::string_view text, char separator, const std::string& path,
                      const std::function<bool(const CsvRow&)>& take) {
    CsvParser parser(separator);
    CsvRow& row = parser.row;
    for (size_t at = 0, number = 1; at < text.size(); ++number) {
        const std::string_view line = text.substr(at, text.find('\n', at) - at);
        at += line.size() + 1;
        if (!parser.is_within_row) {
            row.line = number;
            if (trim(line).starts_with('#')) {
                if (line.find_first_not_of("# \t") != std::string_view::npos)
                    row.comment = trim(line).substr(1);
                continue;
            }
        }
        if (!parser.feed(line))
            throw ListError(path, row.line,
                            "a quote is out of place. Put the whole cell in quotes, and double those in it");
        if (row.cells.size() > max_columns)
            throw ListError(path, row.line, fmt::format("the row has more than {} columns", max_columns));
        if (parser.is_within_row) continue;
        if (!std::ranges::all_of(row.cells, &std::string::empty)) {
            if (!take(row)) return;
            row.comment = {};
        }
        row.cells.clear();
    }
    if (parser.is_within_row)
        throw ListError(path, row.line, "a quote is never closed. Is the file cut short?");
}

}  // namespace idslb
