#pragma once

#include <vector>

#include "rules/lists/values.hpp"

namespace idslb {

struct CsvRow {
    std::vector<std::string> cells;
    size_t line = 0;
    std::string_view comment;  // the last one with any words since the row before, less its #
};

// Passes over empty rows and lines that start with #. It stops when `take` returns false. Throws ListError.
void for_each_csv_row(std::string_view text, char separator, const std::string& path,
                      const std::function<bool(const CsvRow&)>& take);

}  // namespace idslb
