#pragma once

#include <rte_flow.h>

#include <memory>
#include <string>
#include <vector>

#include "balance/drivers.hpp"
#include "base/pinned.hpp"
#include "packet/flow_pattern.hpp"

namespace idslb {

// What a port took when it was tried, and its driver is known to mean.
struct NicAbilities {
    bool drop = false;
    bool hairpin = false;  // to its peer
    bool count = false;
    bool age = false;
    bool exact = false;  // matches a frame's VLAN tag or the lack of one, and TCP flags
    bool prefixes = false;
    bool ipv6 = false;
    bool late_counts = false;  // a count can be a second old

    std::vector<std::string> names() const;
};

struct NicRuleSpec {
    FlowPattern pattern;  // with an IP version and TCP or UDP
    bool forward = false;
    bool count = false;
    bool is_static = false;  // ranks above the rules for single flows
    bool exact = false;      // matches `vlan`, and no SYN, FIN or RST
    std::optional<uint16_t> vlan{};
    uint32_t age_seconds = 0;
    void* age_context = nullptr;
};

struct NicCount {
    uint64_t packets = 0;
    std::optional<uint64_t> bytes;
};

// One port's rte_flow rules. Its calls can take milliseconds, so they never run on an RX core.
class NicRules : Pinned {
public:
    struct Destroy {
        uint16_t port;
        void operator()(rte_flow* rule) const;
    };
    using Rule = std::unique_ptr<rte_flow, Destroy>;

    // The port's own spreading, for packets that match no rule in the group that holds ours.
    struct Spread {
        std::vector<uint8_t> key{};
        uint64_t types = 0;
        std::vector<uint16_t> queues{};  // empty: there is only the first
    };

    // MAC addresses that the port takes. Rules come before its own filter.
    struct Destination {
        rte_ether_addr address{};
        rte_ether_addr mask{};
    };

    // Learns the abilities by making rules: drivers validate rules that they then refuse.
    NicRules(uint16_t port, const DriverFacts& facts, const Spread& spread,
             const std::vector<Destination>& destinations, std::vector<uint16_t> hairpin_queues);

    // Null if refused.
    static Rule create(uint16_t port, uint32_t group, uint32_t priority, const rte_flow_item* items,
                       std::vector<rte_flow_action> actions);

    const NicAbilities& abilities() const { return abilities_; }
    Rule add(const NicRuleSpec& spec) const;               // null if refused
    std::optional<NicCount> read(const Rule& rule) const;  // nothing if the rule is gone
    std::vector<void*> aged() const;
    // Until this returns, a new rule may not match yet, and a destroyed one may still.
    void await_changes() const;

private:
    using Barrier = int(uint16_t port, uint32_t domains);

    bool open_own_group(const Spread& spread, const std::vector<Destination>& destinations);
    void probe();

    uint16_t port_;
    const DriverFacts& facts_;
    std::vector<uint16_t> hairpin_queues_;
    Barrier* barrier_;
    uint32_t group_ = 0;
    Rule catch_all_;
    std::vector<Rule> jumps_;
    NicAbilities abilities_;
};

}  // namespace idslb
