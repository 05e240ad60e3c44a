#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace idslb {

// All text that a person will read goes through this. It escapes control and invisible characters, those that
// change the direction of writing, and bytes that are not UTF-8.
std::string printable(std::string_view text);
// For text that must be ASCII, so that a look-alike letter shows too.
std::string as_ascii(std::string_view text);
std::string lowercase(std::string_view text);
std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

// The candidate that `word` is most likely a misspelling of.
std::optional<std::string> closest(std::string_view word, const std::vector<std::string>& candidates);

template <typename Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
    Number value{};
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
    if (error != std::errc{} || end != text.end()) return std::nullopt;
    return value;
}

// Returns UTF-8 with "\n" line ends, from UTF-8 or UTF-16 with any line ends. Throws InputError.
std::string read_text_file(const std::string& path, size_t max_bytes);
std::string read_text(int file, const std::string& path, size_t max_bytes);

// The first line of a file in /sys or /proc; empty if there is none.
std::string read_line(const std::string& path);
std::vector<std::string> read_lines(const std::string& path);

}  // namespace idslb
