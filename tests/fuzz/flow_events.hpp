// Turns bytes into a sequence of events on three connections, and holds the state machine to its promises.
#pragma once

#include "../unit/flow_rig.hpp"

namespace idslb::rig {

class EventSequence {
public:
    explicit EventSequence(uint8_t variant) : config_(config_of(variant)), rig_(config_), twin_(config_) {
        twin_.short_cuts = true;
    }

    // Returns the promise that is broken, if any.
    std::string run(Bytes script) {
        for (size_t at = 0; at + 1 < script.size() && broken_.empty(); at += 2)
            step(script[at], script[at + 1]);
        if (broken_.empty()) check_that_orders_leave_no_trace();
        return broken_;
    }
    unsigned short_cuts_taken() const { return twin_.short_cuts_taken; }

private:
    // What is known of a connection from outside.
    struct Known {
        Conversation connection;
        bool is_open = false;
        bool is_blocked = false;
        bool had_drop = false;
        bool was_let_through = false;  // by the operator's word
        bool has_command = false;
    };

    static std::string config_of(uint8_t variant) {
        constexpr std::array existing{"pass", "drop", "inspect", "reset"};
        constexpr std::array overload{"pass", "drop", "slow", "slow"};
        return std::string(Rig::ips) + "existing_connections = '" + existing[variant & 3] +
               "'\noverload = '" + overload[variant >> 2 & 3] + "'\n" +
               ((variant & 16) == 0   ? ""
                : (variant & 32) == 0 ? "[bypass]\nafter_packets = 3\n"
                                      : "[bypass]\nafter_bytes = 400\n");
    }
    static std::string filter_of(const Known& known) {
        return "port " + std::to_string(known.connection.client_port);
    }

    void require(bool holds, const char* promise) {
        if (!holds && broken_.empty()) broken_ = promise;
    }
    void on_both(const std::function<void(Rig&)>& event) {
        event(rig_);
        event(twin_);
    }

    bool flows_agree(FlowId id) const {
        const auto same = [](const auto& one, const auto& other) {
            return std::ranges::equal(std::as_bytes(std::span(&one, 1)), std::as_bytes(std::span(&other, 1)));
        };
        const FlowTable& table = rig_.machine.table();
        const RuleId rule = table.extra(id).rule;
        return same(table[id], twin_.machine.table()[id]) &&
               same(table.extra(id), twin_.machine.table().extra(id)) &&
               same(rig_.machine.rule_counts()[rule], twin_.machine.rule_counts()[rule]);
    }

    // A link that shows one direction, of which only the short cut's agreement is promised.
    void send_one_way(uint8_t choice) {
        constexpr std::array verdicts{idslb_verdict{}, idslb_verdict{}, idslb_verdict{}, bypasses_flow};
        const Conversation connection{.client_port = static_cast<uint16_t>(50000 + (choice & 1))};
        for (int packet = 0; packet < 3; ++packet) {
            const bool from_client = choice < 240 || packet == 0;
            send(connection.frame(from_client, tcp::ack, (choice & 8) != 0 ? "data" : ""), from_client,
                 verdicts[choice >> 1 & 3]);
        }
    }

    Outcome send(const frames::Data& frame, bool from_client, idslb_verdict verdict = {}) {
        const Disposition disposition = rig_.send(frame, from_client, verdict);
        require(twin_.send(frame, from_client, verdict).index() == disposition.index() &&
                    twin_.last == rig_.last &&
                    twin_.last_sent.options.flags == rig_.last_sent.options.flags &&
                    twin_.last_sent.options.share == rig_.last_sent.options.share &&
                    twin_.last_sent.options.shunted_for == rig_.last_sent.options.shunted_for &&
                    (rig_.last == no_flow || flows_agree(rig_.last)),
                "the short cut does what the state machine does");
        return disposition.outcome();
    }

    void send_segment(Known& known, uint8_t choice) {
        constexpr std::array verdicts{idslb_verdict{}, idslb_verdict{}, idslb_verdict{}, idslb_verdict{},
                                      idslb_verdict{}, drops_packet,    drops_flow,      bypasses_flow};
        constexpr std::array<uint8_t, 8> flags{
            tcp::ack, tcp::ack, tcp::ack, tcp::ack, tcp::ack, tcp::ack, tcp::ack | tcp::fin, tcp::rst};
        const bool from_client = (choice & 1) != 0;
        const idslb_verdict verdict = verdicts[choice >> 1 & 7];
        const Outcome outcome =
            send(known.connection.frame(from_client, flags[choice >> 4 & 7], "data"), from_client, verdict);
        require(!known.is_blocked || outcome == Outcome::blocked,
                "a blocked flow passes only after a release or a change of rules");
        require(!known.had_drop || known.was_let_through ||
                    (outcome != Outcome::missed && outcome != Outcome::bypassed),
                "a flow that had a drop never passes uninspected");
        known.had_drop |= outcome == Outcome::inspected_drop;
        known.is_blocked = rig_.last != no_flow && rig_.flow().state == FlowState::blocked;
    }

    // With the workers in good health, so that nothing else can explain what becomes of it.
    void reconnect(Known& known) {
        on_both([](Rig& rig) {
            rig.refusal.reset();
            for (SlotView& slot : rig.slots) slot.open = true;
        });
        known.connection.server_start += 1000;
        send(known.connection.frame(true, tcp::syn), true);
        send(known.connection.frame(false, tcp::syn | tcp::ack), false);
        const Outcome outcome = send(known.connection.frame(true, tcp::ack), true);
        const bool is_free = rig_.policy.rules.rules.empty();
        require(!is_free || outcome == Outcome::inspected_pass, "a new connection inherits nothing");
        if (is_free) known = {known.connection, true};
        known.is_blocked = false;
        known.had_drop = false;
    }

    void command(Known& known, uint8_t choice) {
        constexpr std::array actions{Action::block, Action::bypass, Action::release, Action::block};
        const Action action = actions[choice & 3];
        const bool timed = (choice & 4) != 0;
        if (timed && rig_.policy.rules.order_count == 8) return;
        on_both([&](Rig& rig) { rig.command(action, filter_of(known), timed); });
        known.was_let_through |= action == Action::bypass || (action == Action::release && timed);
        known.has_command |= !timed;
        // A plain release forgives the drops so far, and none that come later.
        if (action == Action::release && !timed) known.had_drop = false;
        if (action == Action::release || timed) known.is_blocked = false;
    }

    // The verdicts here all name signature 1.
    void allow(Known& known, uint8_t choice) {
        const uint32_t sid = 1 + (choice & 1);
        on_both([&](Rig& rig) {
            rig.allow(sid, filter_of(known));
            rig.policy.rules.allowances.clear();
        });
        if (sid == 1) known.had_drop = known.is_blocked = false;
    }

    void change_rules(const std::function<void(Rig&)>& change) {
        on_both(change);
        for (Known& known : known_) known.is_blocked = false;
    }

    void step(uint8_t event, uint8_t choice) {
        Known& known = known_[(event >> 4) % known_.size()];
        if (!known.is_open) {
            reconnect(known);
            known.is_open = true;
        }
        switch (event & 15) {
            case 0: return reconnect(known);
            case 1: return choice < 208 ? command(known, choice) : allow(known, choice);
            case 2: return change_rules(&Rig::expire_orders);
            case 3: {
                const char* action = (choice & 1) == 0 ? "bypass" : (choice & 4) == 0 ? "block" : "inspect";
                const std::string rule = (choice & 2) != 0 ? ""
                                                           : std::string("[[rule]]\naction = '") + action +
                                                                 "'\nfilter = '" + filter_of(known) + "'";
                known.was_let_through |= !rule.empty() && (choice & 1) == 0;
                if (!rule.empty() && (choice & 1) == 0) has_bypass_rule_ = true;
                return change_rules([&](Rig& rig) { rig.reload(config_ + rule); });
            }
            case 4: return on_both(&Rig::replace_workers);
            case 5: return on_both([choice](Rig& rig) { rig.slots[choice & 1].open = (choice & 6) != 0; });
            case 6:
                return on_both([choice](Rig& rig) {
                    rig.refusal = (choice & 3) == 0 ? std::optional(Cause::shed) : std::nullopt;
                });
            case 7: return send_one_way(choice);
            default:
                known.was_let_through |= has_bypass_rule_ || rig_.policy.rules.order_count != 0;
                return send_segment(known, choice);
        }
    }

    void check_that_orders_leave_no_trace() {
        on_both([this](Rig& rig) {
            rig.expire_orders();
            rig.reload(config_);
        });
        for (const Known& known : known_) {
            if (!known.is_open) continue;
            send(known.connection.frame(true, tcp::ack), true);
            if (rig_.last == no_flow) continue;
            const FlowExtra& extra = rig_.machine.table().extra(rig_.last);
            const bool blocked_by_operator =
                rig_.flow().state == FlowState::blocked && rig_.flow().cause == Cause::operator_order;
            require(extra.by_order == Action::inspect &&
                        (known.has_command || (!blocked_by_operator && !extra.is_released())),
                    "an order that has run out leaves no trace");
        }
    }

    std::string config_;
    Rig rig_;
    Rig twin_;  // the same events, with the packet path's short cut
    std::array<Known, 3> known_{
        {{{.client_port = 40000}}, {{.client_port = 40001}}, {{.client_port = 40002}}}};
    bool has_bypass_rule_ = false;
    std::string broken_;
};

}  // namespace idslb::rig
