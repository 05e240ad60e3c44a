#include "base/table.hpp"

#include <fmt/core.h>

#include "base/json.hpp"
#include "base/text.hpp"

namespace idslb {

std::string show(const Json& value) {
    if (value.empty()) return "-";
    if (value.is_boolean()) return value.get<bool>() ? "yes" : "no";
    if (value.is_number_float()) return fmt::format("{:.1f}", value.get<double>());
    return printable(value.is_string() ? value.get<std::string>()
                                       : value.dump(-1, ' ', false, Json::error_handler_t::replace));
}

std::vector<std::string> format_table(const Json& rows, const std::vector<std::string>& keys, size_t room) {
    std::vector<std::string> lines(rows.size() + 1);
    for (const std::string& key : keys) {
        std::vector<std::string> cells{key};
        bool numeric = false;
        for (const Json& row : rows) {
            const Json value = row.value(key, Json());
            numeric |= value.is_number();
            cells.push_back(show(value));
        }
        const size_t width = std::ranges::max(cells, {}, &std::string::size).size();
        if (width > room) continue;
        room -= std::min(room, width + 2);
        for (size_t i = 0; i < cells.size(); ++i) {
            lines[i] +=
                numeric ? fmt::format("{:>{}}  ", cells[i], width) : fmt::format("{:<{}}  ", cells[i], width);
        }
    }
    for (std::string& line : lines) line.resize(line.find_last_not_of(' ') + 1);
    return lines;
}

void print_table(const Json& rows, const std::vector<std::string>& keys) {
    for (const std::string& line : format_table(rows, keys, SIZE_MAX)) fmt::print("{}\n", line);
}

void print_section(const std::string& title, const Json& rows, const std::vector<std::string>& keys) {
    if (rows.empty()) return;
    fmt::print("\n{}:\n", title);
    print_table(rows, keys);
}

std::string list_counts(const Json& counts) {
    std::vector<std::string> parts;
    for (const auto& [name, count] : counts.items()) {
        if (count != 0) parts.push_back(name + " " + show(count));
    }
    return join(parts, ", ");
}

}  // namespace idslb
