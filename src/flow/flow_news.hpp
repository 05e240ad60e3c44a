#pragma once

#include <vector>

#include "base/token_bucket.hpp"
#include "flow/flow.hpp"

namespace idslb {

// What one RX core has to tell the event log. It allocates nothing, and counts what it has no room for.
class FlowNews {
public:
    // Each has its own allowance, so that a flood of one hides none of the others.
    enum class Kind : uint8_t { blocked, bypassed, orphaned, inspected, forgiven, allowed };
    static constexpr auto kind_names = std::to_array<std::string_view>(
        {"blocked", "bypassed", "orphaned", "inspected", "forgiven", "allowed"});
    static constexpr uint64_t per_second = 1000;  // of each kind, shared out among the cores
    static constexpr uint64_t burst = 1000;
    static constexpr size_t capacity = 2 * burst * kind_names.size();

    struct Item {
        Nanoseconds time;
        FlowName name;
        Kind kind;
        uint8_t sender;
        Cause cause = Cause::none;
        RuleId rule = no_rule;
        FlowState before = FlowState::unused;  // for a change of state
        uint8_t drop_reason = 0;               // the rest is for a verdict of Suricata
        uint32_t signature = 0;
    };
    struct Batch {
        std::vector<Item> items;
        uint64_t left_out = 0;
    };

    explicit FlowNews(size_t cores) : allowances_(kind_names.size(), TokenBucket(per_second / cores, burst)) {
        batch_.items.reserve(capacity);
    }

    void add(const Item& item) {
        if (batch_.items.size() < capacity && allowances_[static_cast<size_t>(item.kind)].take(item.time)) {
            batch_.items.push_back(item);
        } else {
            ++batch_.left_out;
        }
    }
    // `spare` is empty, and has room for `capacity` items.
    void exchange(Batch& spare) { std::swap(batch_, spare); }

    bool is_wanted = false;

private:
    std::vector<TokenBucket> allowances_;
    Batch batch_;
};

}  // namespace idslb
