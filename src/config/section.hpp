#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/clock.hpp"

namespace idslb {

// One TOML table, read with checks. Every refusal is an InputError that names the file and line.
class Section {
public:
    using Keys = std::vector<std::string>;

    static Section parse(std::string_view text, const std::string& path, const Keys& keys);

    // Each refuses keys other than `keys`. An absent table reads as an empty one.
    Section table(const std::string& key, const Keys& keys) const;
    std::vector<Section> tables(const std::string& key, const Keys& keys) const;

    bool has(const std::string& key) const;
    // For a key that may also have a value of another type. Case does not matter.
    bool is_word(const std::string& key, std::string_view word) const;
    std::optional<std::string> text(const std::string& key) const;
    std::optional<std::string> path(const std::string& key) const;  // made absolute
    std::vector<std::string> paths(const std::string& key) const;   // one, or a list
    std::optional<std::vector<std::string>> texts(const std::string& key) const;
    std::optional<bool> flag(const std::string& key) const;
    std::optional<size_t> choice(const std::string& key, std::span<const std::string_view> names) const;
    // A list of some of `names`, as a bit for each.
    std::optional<uint32_t> choices(const std::string& key, std::span<const std::string_view> names) const;
    std::optional<Nanoseconds> duration(const std::string& key, Nanoseconds least, Nanoseconds most) const;
    std::optional<uint64_t> size(const std::string& key, uint64_t least, uint64_t most) const;
    std::optional<std::vector<uint16_t>> numbers(const std::string& key, uint16_t least, uint16_t most) const;
    std::vector<unsigned> cpus(const std::string& key) const;

    template <typename Number>
    std::optional<Number> number(const std::string& key, int64_t least, int64_t most) const {
        const auto value = integer(key, least, most);
        return value ? std::optional(static_cast<Number>(*value)) : std::nullopt;
    }

    std::string folder() const;
    std::string origin(const std::string& key) const;  // "file:line" of the key, or of the table
    [[noreturn]] void refuse(const std::string& key, const std::string& problem) const;

private:
    struct Place;

    Section(std::shared_ptr<const Place> place, const Keys& keys);
    std::optional<int64_t> integer(const std::string& key, int64_t least, int64_t most) const;
    std::optional<std::string> quantity(const std::string& key, const std::string& expected) const;
    [[noreturn]] void refuse_type(const std::string& key, const std::string& expected) const;

    std::shared_ptr<const Place> place_;
};

// Sets a setting if its key was there, and leaves the default otherwise.
template <typename Setting, typename Value>
void assign(Setting& setting, std::optional<Value> value) {
    if (value) setting = static_cast<Setting>(*std::move(value));
}

}  // namespace idslb
