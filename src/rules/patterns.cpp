#include "rules/patterns.hpp"

#include <fmt/core.h>
#include <hs/hs.h>

#include <algorithm>

#include "base/error.hpp"
#include "rules/l7/server_name.hpp"

namespace idslb {

namespace {

// Names are literals, closed at both ends by a byte that no name holds. They are written backwards
// because Hyperscan sorts literals by their last bytes, and most names end alike.
constexpr char edge = '\n';

std::string literal_for(std::string_view pattern) {
    const bool wildcard = pattern.starts_with('*');
    std::string literal = edge + std::string(pattern.rbegin(), pattern.rend() - (wildcard ? 1 : 0));
    if (!wildcard) literal += edge;
    return literal;
}

std::vector<unsigned> rules_of(const std::vector<Patterns::Entry>& entries) {
    std::vector<unsigned> rules(entries.size());
    std::ranges::transform(entries, rules.begin(), &Patterns::Entry::rule);
    return rules;
}

[[noreturn]] void refuse(hs_compile_error_t* error, const std::vector<Patterns::Entry>& entries) {
    const Patterns::Entry& entry = entries.at(std::max(error->expression, 0));
    const std::string message =
        fmt::format("{} \"{}\" cannot be used: {}", *entry.origin, entry.text->substr(0, 80), error->message);
    hs_free_compile_error(error);
    throw InputError(message);
}

}  // namespace

void Patterns::Free::operator()(hs_database* database) const {
    hs_free_database(database);
}

void Patterns::Free::operator()(hs_scratch* scratch) const {
    hs_free_scratch(scratch);
}

Patterns::Patterns(hs_database* database, unsigned threads) : database_(database) {
    while (scratches_.size() < threads) {
        hs_scratch_t* scratch = nullptr;
        if (hs_alloc_scratch(database, &scratch) != HS_SUCCESS) throw std::bad_alloc();
        scratches_.emplace_back(scratch);
    }
}

std::shared_ptr<const Patterns> Patterns::of_names(const std::vector<Entry>& names, unsigned threads,
                                                   const NameCache& cache) {
    if (names.empty()) return nullptr;
    std::vector<std::string> literals(names.size());
    std::vector<const char*> starts;
    std::vector<size_t> sizes;
    for (size_t i = 0; i < names.size(); ++i) {
        literals[i] = literal_for(*names[i].text);
        starts.push_back(literals[i].data());
        sizes.push_back(literals[i].size());
    }
    // With one id for many literals, Hyperscan would spend its time on removing duplicate matches.
    std::vector<unsigned> ids = rules_of(names);
    for (size_t i = 0; i < ids.size(); ++i) ids[i] += static_cast<unsigned>(i * max_rules);
    const auto compile = [&] {
        hs_database_t* database = nullptr;
        hs_compile_error_t* error = nullptr;
        if (hs_compile_lit_multi(starts.data(), nullptr, ids.data(), sizes.data(),
                                 static_cast<unsigned>(ids.size()), HS_MODE_BLOCK, nullptr, &database,
                                 &error) != HS_SUCCESS)
            refuse(error, names);
        return database;
    };
    return std::shared_ptr<const Patterns>(
        new Patterns(cache.load_or_compile(literals, ids, compile), threads));
}

std::shared_ptr<const Patterns> Patterns::of_expressions(const std::vector<Entry>& expressions,
                                                         unsigned threads) {
    if (expressions.empty()) return nullptr;
    std::vector<const char*> texts;
    for (const Entry& entry : expressions) {
        if (entry.text->find('\0') != std::string::npos)
            throw InputError(*entry.origin + R"( holds a NUL character. Write '\x00', in single quotes)");
        texts.push_back(entry.text->c_str());
    }
    const std::vector<unsigned> flags(texts.size(), HS_FLAG_DOTALL | HS_FLAG_SINGLEMATCH);
    hs_database_t* database = nullptr;
    hs_compile_error_t* error = nullptr;
    if (hs_compile_multi(texts.data(), flags.data(), rules_of(expressions).data(),
                         static_cast<unsigned>(texts.size()), HS_MODE_BLOCK, nullptr, &database,
                         &error) != HS_SUCCESS) {
        refuse(error, expressions);
    }
    return std::shared_ptr<const Patterns>(new Patterns(database, threads));
}

void Patterns::scan_name(std::string_view name, unsigned thread, RuleBits& matched) const {
    std::array<uint8_t, ServerName::longest + 2> text;
    text[0] = text.at(name.size() + 1) = edge;
    std::ranges::reverse_copy(name, &text[1]);
    scan({text.data(), name.size() + 2}, thread, matched);
}

void Patterns::scan(Bytes data, unsigned thread, RuleBits& matched) const {
    const auto note = [](unsigned id, unsigned long long, unsigned long long, unsigned, void* bits) {
        static_cast<RuleBits*>(bits)->set(id % max_rules);
        return 0;
    };
    hs_scan(database_.get(), reinterpret_cast<const char*>(data.data()), static_cast<unsigned>(data.size()),
            0, scratches_[thread].get(), note, &matched);
}

}  // namespace idslb
