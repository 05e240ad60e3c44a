// The two kinds of list. Each takes a plain list's lines, or the values of a table or a JSON file, and throws
// InputError for one that it cannot read.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packet/prefix.hpp"

namespace idslb {

class AddressEntries {
public:
    using Entry = Prefix;
    static constexpr const char* name = "addresses";
    static constexpr const char* other_kind = "A hosts file goes in server_names_file";

    static bool resembles(std::string_view value);
    void add_line(std::string_view line);
    void add_value(std::string_view value);
    // Whether all that was added is the first column of a hosts file.
    bool is_of_other_kind() const;

    std::vector<Prefix> entries;
    bool has_ports = false;

private:
    std::vector<std::string_view> words_;
    bool has_remarks_ = false;
};

class NameEntries {
public:
    using Entry = std::string;
    static constexpr const char* name = "server names";
    static constexpr const char* other_kind = "A list of addresses goes in addresses_file";

    static bool resembles(std::string_view value);
    void add_line(std::string_view line);
    void add_value(std::string_view value);
    // Whether all that was added is addresses and numbers.
    bool is_of_other_kind() const;

    std::vector<std::string> entries;
    bool has_ports = false;

private:
    std::vector<std::string_view> words_;
};

// "example.com" or "*.example.com", in lower case and with no trailing dot. Throws InputError.
std::string parse_server_name(std::string_view text);

}  // namespace idslb
