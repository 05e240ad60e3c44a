// Which of the appliance's blocks the kernel can keep, and how. It may drop less than the appliance would,
// and never more.
#pragma once

#include <memory>
#include <span>

#include "config/settings.hpp"
#include "packet/flow_pattern.hpp"
#include "rules/order.hpp"

namespace idslb {

struct TimedPrefix {
    Prefix prefix;
    Nanoseconds until = Order::never;

    auto operator<=>(const TimedPrefix&) const = default;
};

using AddressList = std::shared_ptr<const std::vector<Prefix>>;

// It matches an IP packet that meets all of its conditions. Times are on the wall clock.
struct KernelRule {
    enum Verdict : uint8_t {
        drop,
        exempt,   // from the later rules, but a blocked connection stays blocked
        release,  // from everything
    };

    Verdict verdict = drop;
    std::vector<FlowPattern> patterns{FlowPattern()};  // any of them
    std::vector<uint8_t> links{};
    std::vector<uint16_t> vlans{};
    Nanoseconds from = 0;
    Nanoseconds until = Order::never;

    // If there is a key, either address must be in `list` or in `timed`. A later version of the same
    // addresses has the same key.
    std::string addresses_key{};
    AddressList list{};
    std::vector<TimedPrefix> timed{};
};

struct KernelRules {
    // Orders on addresses share a rule until the action changes.
    static constexpr size_t max_address_rules = 32;

    std::vector<KernelRule> rules{};  // the first that matches decides
    bool passes_bfd = false;
    std::vector<std::string> unkept{};  // a sentence for each block that is left out, wholly or in part
};

// `lists` has each [[rule]]'s addresses_file, or null. `orders` has the oldest first.
KernelRules kernel_rules_of(const Settings& settings, std::span<const AddressList> lists,
                            std::span<const Order* const> orders);

}  // namespace idslb
