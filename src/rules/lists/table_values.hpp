#pragma once

#include <optional>

#include "rules/lists/csv_rows.hpp"

namespace idslb {

// A list with commas, tabs or semicolons between its columns.
class ListTable {
public:
    // Goes by the first rows. Nothing if they are no table's. The text must outlive the result.
    static std::optional<ListTable> find(std::string_view text, const ListSearch& search);

    // The cells below the header. Throws ListError.
    void for_each_value(const TakeValue& take) const;
    // The column that could hold the lengths of the networks in `column`, because each of them fits its own.
    std::optional<size_t> column_of_lengths(size_t column) const;

private:
    ListTable(std::string_view text, std::string path, char separator)
        : text_(text), path_(std::move(path)), separator_(separator) {}

    bool find_header(const std::vector<CsvRow>& first_rows, const ListSearch& search);

    std::string_view text_;
    std::string path_;
    char separator_;
    std::vector<std::string> names_;  // one for each column, and empty if there is no header
    size_t header_line_ = 0;
};

}  // namespace idslb
