#include "base/text.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <numeric>

#include "base/error.hpp"
#include "base/fd.hpp"

namespace idslb {
namespace {

size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : from) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i < row.size(); ++i) {
            const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
            diagonal = row[i];
            row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
        }
    }
    return row.back();
}

std::string from_utf16(std::string text, const std::string& path) {
    std::string converted(text.size() * 2, '\0');
    char* in = text.data();
    char* out = converted.data();
    size_t in_left = text.size();
    size_t out_left = converted.size();
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (reinterpret_cast<intptr_t>(converter) != -1) {
        iconv(converter, &in, &in_left, &out, &out_left);
        iconv_close(converter);
    }
    if (in_left != 0) throw InputError(path + " is not valid UTF-16; save it as UTF-8");
    converted.resize(converted.size() - out_left);
    return converted;
}

void unify_line_ends(std::string& text) {
    size_t kept = 0;
    for (size_t i = 0; i < text.size(); ++i) {
        if (text[i] == '\r' && i + 1 < text.size() && text[i + 1] == '\n') continue;
        text[kept++] = text[i] == '\r' ? '\n' : text[i];
    }
    text.resize(kept);
}

}  // namespace

std::string as_ascii(std::string_view text) {
    std::string shown;
    for (const char letter : text) {
        const auto code = static_cast<unsigned char>(letter);
        shown += code < 0x20 || code >= 0x7f ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
    }
    return shown;
}

std::string printable(std::string_view text) {
    const auto is_ascii = [](unsigned char code) { return code < 0x80; };
    std::string shown;
    while (!text.empty()) {
        const bool ascii = is_ascii(text[0]);
        const std::string_view run(
            text.begin(), std::ranges::find_if(text, [&](char letter) { return is_ascii(letter) != ascii; }));
        // fmt knows which of Unicode's characters are visible. It also adds quotes.
        const std::string escaped = ascii ? '"' + as_ascii(run) + '"' : fmt::format("{:?}", run);
        shown.append(escaped, 1, escaped.size() - 2);
        text.remove_prefix(run.size());
    }
    return shown;
}

std::string lowercase(std::string_view text) {
    std::string lowered(text);
    for (char& letter : lowered) {
        if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    }
    return lowered;
}

std::string_view trim(std::string_view text) {
    constexpr std::string_view blanks = " \t\r\n";
    const size_t first = text.find_first_not_of(blanks);
    if (first == std::string_view::npos) return {};
    return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> parts;
    for (size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
        parts.push_back(text.substr(0, end));
        text.remove_prefix(end + 1);
    }
    parts.push_back(text);
    return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
    std::string joined;
    for (const std::string& part : parts) {
        if (&part != parts.data()) joined += separator;
        joined += part;
    }
    return joined;
}

std::optional<std::string> closest(std::string_view word, const std::vector<std::string>& candidates) {
    const std::string lowered = lowercase(word.substr(0, 64));
    std::optional<std::string> best;
    size_t best_distance = std::max<size_t>(2, lowered.size() / 3) + 1;
    for (const std::string& candidate : candidates) {
        const size_t distance = edit_distance(lowered, lowercase(candidate));
        if (distance < best_distance) {
            best = candidate;
            best_distance = distance;
        }
    }
    return best;
}

std::string read_text_file(const std::string& path, size_t max_bytes) {
    const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    return read_text(file.get(), path, max_bytes);
}

std::string read_text(int file, const std::string& path, size_t max_bytes) {
    std::string text;
    std::array<char, 65536> block{};
    ssize_t got = -1;
    while (file >= 0 && (got = ::read(file, block.data(), block.size())) > 0) {
        text.append(block.data(), static_cast<size_t>(got));
        if (text.size() > max_bytes) {
            throw InputError(fmt::format("{} is larger than the limit of {} MiB", path, max_bytes >> 20));
        }
    }
    if (got < 0) throw InputError(fmt::format("cannot read {}: {}", path, error_text()));
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
        text = from_utf16(std::move(text), path);
    if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
    unify_line_ends(text);
    return text;
}

std::vector<std::string> read_lines(const std::string& path) {
    std::vector<std::string> all;
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) all.push_back(line);
    return all;
}

std::string read_line(const std::string& path) {
    std::ifstream file(path);
    std::string line;
    std::getline(file, line);
    return line;
}

}  // namespace idslb
