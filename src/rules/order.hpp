#pragma once

#include "base/clock.hpp"
#include "base/json_fwd.hpp"
#include "config/bypass_settings.hpp"

namespace idslb {

// An override by the operator, which outlasts the appliance's process. All times are on the wall clock.
struct Order {
    enum Kind : uint8_t {
        on_filter,    // a block, a bypass or a release with --for
        batch,        // block --file
        allowance,    // allow
        enforce_off,  // there is one at most
        drain,        // likewise
    };
    static constexpr Nanoseconds never = UINT64_MAX / millisecond * millisecond;

    Action action = Action::block;  // `inspect` for the last three kinds
    std::string filter{};
    Nanoseconds until = 0;
    Kind kind = on_filter;
    uint32_t sid = 0;                 // of an allowance
    uint64_t number = 0;              // tells a batch from all others
    std::string file{};               // that a batch came from
    std::vector<Prefix> addresses{};  // if they are all that it asks about; a batch's are sorted
    Nanoseconds from = 0;             // enforcement stays on until then
    std::string boot{};               // the kernel's boot id, if a reboot ends it

    static Order to_allow(uint32_t sid, std::string filter, Nanoseconds until) {
        return {Action::inspect, std::move(filter), until, allowance, sid};
    }
    static Order not_to_enforce(Nanoseconds until) { return {Action::inspect, "", until, enforce_off}; }
    static Order to_drain(Nanoseconds until) { return {Action::inspect, "", until, drain}; }

    bool ends_with_boot() const { return kind == enforce_off && until == never; }
    // A later order with the same key takes its place.
    std::string key() const;
    // The change that ends it.
    Order ending() const;
    std::string_view action_name() const;
    // Such as: block "port 23"
    std::string in_words() const;
    // What it acts on, under the keys that `orders` and the event log use.
    Json describe_subject() const;
    // The room that it takes in the file, in lines or addresses.
    size_t weight() const { return 1 + (kind == batch ? addresses.size() : 0); }

    bool operator==(const Order&) const = default;
};

// The same for filters that differ only in case or spacing, or in how they list the same addresses.
std::string key_of_filter(std::string_view filter);

}  // namespace idslb
