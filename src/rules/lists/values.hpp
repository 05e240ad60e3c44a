#pragma once

#include <functional>
#include <span>
#include <string>

#include "base/error.hpp"

namespace idslb {

// A refusal of a list file. Its text starts with the path and the line.
class ListError : public InputError {
public:
    ListError(const std::string& path, size_t at_line, const std::string& problem)
        : InputError(path + ":" + std::to_string(at_line) + ": " + problem), line(at_line) {}

    size_t line;
};

// One cell of a table, or one scalar of a JSON file.
struct ListValue {
    std::string_view field;  // the column's name, or the keys that lead here, with dots between
    size_t column = 0;       // from 1, or 0 in JSON
    std::string_view text;
    size_t line = 0;
};

using TakeValue = std::function<void(const ListValue&)>;
// Goes through a file's values, and may be called again.
using ListValues = std::function<void(const TakeValue&)>;

// What a list is read for.
struct ListSearch {
    const std::string& path;
    std::span<const std::string> fields;  // from list_fields
    const char* entries;                  // "addresses" or "server names"
    // True for a mistyped entry too, which must be refused and not be passed over as a remark.
    bool (*resembles_entry)(std::string_view);
};

}  // namespace idslb
