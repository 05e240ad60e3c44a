#include "flow/stored/verdict_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <filesystem>
#include <map>

#include "base/checked_lines.hpp"
#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "flow/stored/verdict_record.hpp"

namespace idslb {
namespace {

constexpr size_t max_verdict_file_bytes = size_t{128} << 20;
constexpr size_t max_verdict_line_bytes = 512;

auto sort_key_of(const FlowName& name) {
    return std::tuple(name.key.addresses, name.ipv6, name.key.service, name.key.context);
}

void write_verdicts(const std::string& path, int flags, const std::string& text) {
    const Fd file(::open(path.c_str(), flags | O_WRONLY | O_NOFOLLOW | O_CLOEXEC, 0640));
    if (!file) throw_errno("cannot write " + path);
    errno = ENOSPC;  // what a short write means
    if (write(file.get(), text.data(), text.size()) != std::ssize(text)) throw_errno("cannot write " + path);
}

}  // namespace

StoredVerdicts parse_verdicts(std::string_view text) {
    std::vector<std::string_view> lines = split(text, '\n');
    // A last line with no end is one that a crash has cut off.
    const bool is_cut_off = !lines.back().empty();
    lines.pop_back();
    StoredVerdicts stored;
    const auto note_damage = [&stored](const std::string& what) {
        if (stored.damage.empty()) stored.damage = what;
    };
    const Json header = lines.empty() ? Json() : record_of_checked_line(lines[0], max_verdict_line_bytes);
    if (!header.contains("format")) {
        note_damage("its first line is damaged");
    } else if (header["format"] != verdict_format) {
        note_damage(fmt::format("it is of a later format than {}, which this release reads", verdict_format));
        return stored;
    }

    std::map<decltype(sort_key_of({})), StoredVerdict> standing;
    for (size_t number = 1; number < lines.size(); ++number) {
        const auto verdict = verdict_of_record(record_of_checked_line(lines[number], max_verdict_line_bytes));
        if (!verdict) {
            note_damage(fmt::format("line {} is damaged", number + 1));
            continue;
        }
        const auto key = sort_key_of(verdict->name);
        standing.erase(key);
        if (verdict->is_empty()) continue;
        if (standing.size() < max_stored_verdicts) {
            standing.emplace(key, *verdict);
        } else {
            note_damage(fmt::format("it holds more than {} verdicts", max_stored_verdicts));
        }
    }
    for (const auto& [key, verdict] : standing) stored.verdicts.push_back(verdict);
    stored.lines = lines.size();
    stored.can_append = stored.damage.empty() && !is_cut_off;
    return stored;
}

std::string format_verdicts(std::span<const StoredVerdict> verdicts, bool with_header) {
    std::string text = with_header ? checked_line_of({{"format", verdict_format}}) : "";
    for (const StoredVerdict& verdict : verdicts) text += checked_line_of(record_of_verdict(verdict));
    return text;
}

StoredVerdicts read_verdict_file(const std::string& path) {
    StoredVerdicts stored;
    if (access(path.c_str(), F_OK) != 0) return stored;
    try {
        stored = parse_verdicts(read_text_file(path, max_verdict_file_bytes));
    } catch (const InputError& error) {
        stored.damage = error.what();
    }
    if (stored.damage.empty()) return stored;
    const std::string aside = path + ".damaged";
    unlink(aside.c_str());
    log::warning("cannot use all of {}: {}. {} verdicts were read from it, and {}", path, stored.damage,
                 stored.verdicts.size(),
                 link(path.c_str(), aside.c_str()) == 0 ? "it is set aside as " + aside
                                                        : "it cannot be set aside: " + error_text());
    return stored;
}

void append_to_verdict_file(const std::string& path, std::span<const StoredVerdict> changes) {
    write_verdicts(path, O_APPEND, format_verdicts(changes, false));
}

void replace_verdict_file(const std::string& path, std::span<const StoredVerdict> verdicts) {
    std::error_code shows_below;
    std::filesystem::create_directories(std::filesystem::path(path).parent_path(), shows_below);
    const std::string next = path + ".new";
    try {
        write_verdicts(next, O_CREAT | O_TRUNC, format_verdicts(verdicts, true));
        if (rename(next.c_str(), path.c_str()) != 0) throw_errno("cannot write " + path);
    } catch (const std::exception&) {
        unlink(next.c_str());
        throw;
    }
}

}  // namespace idslb
