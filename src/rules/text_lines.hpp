#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

namespace idslb {

// Reading text protocols on the packet path: no locale and no allocation.

inline char ascii_lower(char letter) {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

inline bool is_text(char letter) {
    return (letter >= ' ' && letter <= '~') || letter == '\r' || letter == '\t';
}

inline bool is_word(std::string_view text, std::string_view lower_case) {
    return std::ranges::equal(text, lower_case, {}, ascii_lower);
}

// Nothing if `text` holds no whole line.
inline std::optional<std::string_view> take_line(std::string_view& text) {
    const size_t end = text.find('\n');
    if (end == std::string_view::npos) return std::nullopt;
    std::string_view line = text.substr(0, end);
    text.remove_prefix(end + 1);
    if (line.ends_with('\r')) line.remove_suffix(1);
    return line;
}

inline std::string_view take_word(std::string_view& line) {
    line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
    const std::string_view word = line.substr(0, line.find_first_of(" \t"));
    line.remove_prefix(word.size());
    return word;
}

}  // namespace idslb
