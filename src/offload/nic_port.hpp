#pragma once

#include <algorithm>
#include <utility>

#include "base/clock.hpp"
#include "dpdk/nic_rules.hpp"

namespace idslb {

// What a port's rules hold and have done.
struct OffloadCounters {
    uint64_t rules = 0;
    uint64_t refused = 0;
    uint64_t dropped = 0;  // packets, as far as the NIC counts them
    uint64_t forwarded = 0;
    uint64_t bytes = 0;
};

// A rule, and how much of its count has been taken.
struct PlacedRule {
    NicRules::Rule handle;
    bool forwards = false;
    bool counts = false;
    uint64_t packets = 0;
    uint64_t bytes = 0;
};

// A port as the offload thread sees it.
class NicPort {
public:
    struct Increase {
        uint64_t packets;
        uint64_t bytes;
    };

    NicPort(std::unique_ptr<NicRules> rules, uint8_t link, uint32_t rule_limit)
        : rules_(std::move(rules)), link_(link), rule_limit_(rule_limit) {}

    NicAbilities abilities() const { return rules_ ? rules_->abilities() : NicAbilities(); }
    uint8_t link() const { return link_; }
    const OffloadCounters& counters() const { return counters_; }
    std::vector<void*> aged() const { return rules_ ? rules_->aged() : std::vector<void*>(); }

    // After a refusal the port counts as full for a while, and for twice as long after the next.
    bool has_room(Nanoseconds now) const {
        return counters_.rules < (now < retry_at_ ? rules_at_refusal_ : rule_limit_);
    }

    // The handle is null if the NIC refused.
    PlacedRule place(NicRuleSpec spec) {
        spec.count = abilities().count;
        NicRules::Rule handle = rules_->add(spec);
        if (!handle && std::exchange(spec.count, false))
            handle = rules_->add(spec);  // counters run out first
        if (!handle) {
            back_off_ = std::clamp(2 * back_off_, 100 * millisecond, 30 * second);
            retry_at_ = monotonic_time() + back_off_;
            rules_at_refusal_ = counters_.rules;
            ++counters_.refused;
        } else if (++counters_.rules > rules_at_refusal_) {
            back_off_ = 0;
        }
        return {std::move(handle), spec.forward, spec.count};
    }

    // Nothing if the NIC has lost the rule. Where it counts no bytes, they are estimated.
    std::optional<Increase> collect(PlacedRule& rule, uint32_t default_length) {
        if (!rule.counts) return Increase{};
        const auto count = rules_->read(rule.handle);
        if (!count || count->packets < rule.packets) return std::nullopt;
        const uint64_t packets = count->packets - rule.packets;
        const uint64_t bytes = count->bytes ? *count->bytes - rule.bytes : packets * default_length;
        rule.packets += packets;
        rule.bytes += bytes;
        (rule.forwards ? counters_.forwarded : counters_.dropped) += packets;
        counters_.bytes += bytes;
        return Increase{packets, bytes};
    }

    void remove(PlacedRule& rule) {
        counters_.rules -= rule.handle ? 1 : 0;
        has_removed_ |= rule.handle != nullptr;
        rule = {};
    }

    void await_changes() {
        if (std::exchange(has_removed_, false)) rules_->await_changes();
    }

private:
    std::unique_ptr<NicRules> rules_;
    uint8_t link_;
    uint64_t rule_limit_;
    uint64_t rules_at_refusal_ = 0;
    Nanoseconds retry_at_ = 0;
    Nanoseconds back_off_ = 0;
    bool has_removed_ = false;
    OffloadCounters counters_;
};

}  // namespace idslb
