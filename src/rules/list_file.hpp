#pragma once

#include <span>
#include <vector>

#include "config/bypass_settings.hpp"

namespace idslb {

inline constexpr size_t max_list_bytes = size_t{256} << 20;
inline constexpr size_t max_prefixes = 4'000'000;  // in one file
inline constexpr size_t max_names = 1'000'000;     // in all rules together

// The columns or keys to read. With none, the file must have only one that holds entries.
struct ListFields {
    std::span<const std::string> names{};
    bool may_be_of_other_file = false;  // then a file that has none of them is read as if none were given
};

template <typename Entry>
struct ParsedList {
    std::vector<Entry> entries{};
    std::string wrong_kind{};  // a refusal with its line, if the file holds only other things
    bool has_ports = false;    // which were left out
};

// A list is plain, with an entry a line and comments from # or ; on, or else it is CSV, tab-separated or
// JSON. Each throws InputError with the line.
ParsedList<Prefix> read_address_list(std::string_view text, const std::string& path,
                                     const ListFields& fields);
ParsedList<std::string> read_name_list(std::string_view text, const std::string& path,
                                       const ListFields& fields);
// These also throw for a list of the wrong kind.
std::vector<Prefix> parse_address_list(std::string_view text, const std::string& path,
                                       const ListFields& fields = {});
std::vector<std::string> parse_name_list(std::string_view text, const std::string& path,
                                         const ListFields& fields = {});

// "example.com" or "*.example.com", in lower case and with no trailing dot.
std::string parse_name_pattern(const ConfigString& pattern);

}  // namespace idslb
