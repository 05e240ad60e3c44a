#include "rules/list_reader.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "config/settings.hpp"
#include "rules/own_networks.hpp"

namespace idslb {
namespace {

template <typename Parse>
auto entries_of_copy(const std::optional<std::string>& copy, const Parse& parse)
    -> std::optional<decltype(parse(*copy).entries)> {
    if (!copy) return std::nullopt;
    try {
        auto list = parse(*copy);
        return list.wrong_kind.empty() ? std::optional(std::move(list.entries)) : std::nullopt;
    } catch (const InputError&) {
        return std::nullopt;  // the rule now reads it in another way
    }
}

}  // namespace

ListReader::ListReader(const Settings& settings, OnError on_error)
    : copies_(fmt::format("{}/{}.last-good", settings.state_dir, settings.name)), on_error_(on_error) {}

std::vector<Prefix> ListReader::addresses(const RuleSettings& rule) {
    std::vector<Prefix> prefixes = read<Prefix>(rule, rule.addresses_file, read_address_list);
    if (rule.action != Action::block) return prefixes;
    const BlockList& list = block_lists_.emplace_back(
        fmt::format("{}: the block list {}", rule.origin, rule.addresses_file.text), prefixes);
    if (const std::string covered = Networks::private_ranges().covered_by(prefixes); !covered.empty())
        warnings_.push_back(fmt::format(
            "{} covers private addresses, with {}. Both ends of a flow are matched, so that can cut off your "
            "own hosts",
            list.origin, covered));
    return prefixes;
}

std::vector<std::string> ListReader::names(const RuleSettings& rule) {
    return read<std::string>(rule, rule.server_names_file, read_name_list);
}

template <typename Entry>
std::vector<Entry> ListReader::read(const RuleSettings& rule, const ConfigString& file, Parse<Entry> parse) {
    const ListFields fields{rule.list_fields, rule.addresses_file && rule.server_names_file};
    const auto parse_text = [&](std::string_view text) { return parse(text, file.text, fields); };
    const auto warn = [&](const std::string& text) {
        warnings_.push_back(fmt::format("{}: rule \"{}\" {}", rule.origin, rule.name, text));
    };
    ParsedList<Entry> list;
    std::string problem;
    try {
        list = parse_text(text_of(file));
        problem = list.wrong_kind;
    } catch (const InputError& error) {
        problem = error.what();
    }
    if (problem.empty()) {
        if (list.has_ports)
            warn(fmt::format("matches on every port: the ports in {} are not used", file.text));
        return std::move(list.entries);
    }

    files_[file.text].is_good = false;
    if (on_error_ == OnError::refuse) throw InputError(problem);
    if (on_error_ == OnError::go_on) {
        problems_.push_back(problem);
        return {};
    }
    if (auto entries = entries_of_copy(copies_.find(file.text), parse_text)) {
        problems_.push_back(problem + ". The last good copy of the list is in force");
        return std::move(*entries);
    }
    // An earlier release took such a list, so refusing it could cut the wire at an upgrade.
    if (list.wrong_kind.empty()) throw InputError(problem);
    problems_.push_back(problem + ". There is no good copy of the list");
    return std::move(list.entries);
}

// A file is read once, so that the copy is of what every rule has had.
const std::string& ListReader::text_of(const ConfigString& file) {
    std::optional<std::string>& text = files_[file.text].text;
    try {
        if (!text) text = read_text_file(file.text, max_list_bytes);
    } catch (const InputError& error) {
        throw InputError(file.origin + ": " + error.what());
    }
    return *text;
}

void ListReader::keep_copies() const {
    for (const auto& [path, file] : files_) {
        if (file.is_good && file.text) copies_.keep(path, *file.text);
    }
}

void ListReader::remove_other_copies() const {
    std::vector<std::string> paths;
    paths.reserve(files_.size());
    for (const auto& [path, file] : files_) paths.push_back(path);
    copies_.remove_all_but(paths);
}

}  // namespace idslb
