#include "rules/order.hpp"

#include <fmt/ranges.h>

#include "base/json.hpp"
#include "base/text.hpp"
#include "rules/filter.hpp"
#include "rules/prefix_list.hpp"

namespace idslb {

std::string key_of_filter(std::string_view filter) {
    std::vector<Prefix> addresses = addresses_of_filter(filter);
    if (addresses.empty()) return join(words_of_filter(filter), " ");
    sort_prefixes(addresses);
    std::string key;
    for (const Prefix& prefix : addresses) key += fmt::format("\n{:x}", fmt::join(prefix.key(), " "));
    return key;
}

// No filter's key has a tab.
std::string Order::key() const {
    switch (kind) {
        case batch: return fmt::format("\tbatch {}", number);
        case allowance: return fmt::format("\tallow {} {}", sid, key_of_filter(filter));
        case enforce_off: return "\tenforce";
        case drain: return "\tdrain";
        case on_filter: break;
    }
    return key_of_filter(filter);
}

Order Order::ending() const {
    return {.action = action, .filter = filter, .until = 0, .kind = kind, .sid = sid, .number = number};
}

std::string_view Order::action_name() const {
    if (kind == allowance) return "allow";
    if (kind == drain) return "drain";
    return kind == enforce_off ? "enforce_off" : action_names.at(static_cast<size_t>(action));
}

std::string Order::in_words() const {
    switch (kind) {
        case batch: return fmt::format("block the addresses of {}", file);
        case allowance: return fmt::format("allow sid {} for \"{}\"", sid, filter);
        case enforce_off: return "turn enforcement off";
        case drain: return "drain the links";
        case on_filter: break;
    }
    return fmt::format("{} \"{}\"", action_name(), filter);
}

Json Order::describe_subject() const {
    switch (kind) {
        case batch: return {{"filter", nullptr}, {"file", file}, {"addresses", addresses.size()}};
        case allowance: return {{"filter", filter}, {"signature_id", sid}};
        case drain:
        case enforce_off: return {{"filter", nullptr}};
        case on_filter: break;
    }
    return {{"filter", filter}};
}

}  // namespace idslb
