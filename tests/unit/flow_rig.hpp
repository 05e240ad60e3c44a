#pragma once

#include <deque>
#include <utility>

#include "flow/state_machine.hpp"
#include "frames.hpp"

namespace idslb::rig {

// One TCP connection between 10.0.0.1 and 10.0.0.2, with a tunnel for each direction if it is asked for.
struct Conversation {
    size_t client_port = 40000;
    size_t server_port = 80;
    std::array<size_t, 2> vnis{};  // to the server and back; 0 for no tunnel
    std::array<size_t, 2> tunnel_sources{901, 902};
    size_t server_start = 5000;

    frames::Data packet(bool from_client, size_t flags, std::string_view payload = "") const {
        using namespace frames;
        const bool syn = (flags & tcp::syn) != 0;
        const size_t sequence = (from_client ? 100 : server_start) + (syn ? 0 : 1);
        const Data header =
            words({from_client ? client_port : server_port, from_client ? server_port : client_port, 0,
                   sequence, 0, (from_client ? server_start : 100) + 1, 0x5000 | flags, 1000, 0, 0});
        return ip(4, from_client ? 1 : 2, from_client ? 2 : 1, 6,
                  header + Data(payload.begin(), payload.end()));
    }
    frames::Data frame(bool from_client, size_t flags, std::string_view payload = "") const {
        const frames::Data inner = packet(from_client, flags, payload);
        const size_t way = from_client ? 0 : 1;
        return frames::frame(vnis[0] == 0 ? inner
                                          : frames::tunnel(4, inner, 4, tunnel_sources[way], 900, vnis[way]));
    }
};

// The state machine, with a stand-in for the packet path, two workers and the control thread.
class Rig final : WorkerView {
public:
    struct Sent {
        uint8_t slot;
        DispatchOptions options;
        uint32_t sequence;

        DispatchedPacket packet() const {
            return {options.flow.id,
                    static_cast<uint32_t>(options.flow.hash),
                    options.shunted_for,
                    options.drop_after_log,
                    false,
                    options.share == Share::fragments};
        }
    };

    static constexpr const char* ips = "mode = 'ips'\n[failure]\nworker_down = 'pass'\n";

    explicit Rig(const std::string& config = ips) {
        const Settings settings = parse_settings(config, "sensor.toml");
        policy.mode = settings.mode;
        policy.failure = settings.failure;
        policy.rules = RuleSet::compile(settings, 1);
        machine.set_policy(policy);
        machine.set_time(now, now);
    }

    // ---- The wire ----

    Effects take(const frames::Data& frame, bool from_client) {
        const ParsedPacket parsed = frames::parse(frame, policy.parser);
        const PacketEvent event{parsed, frame, static_cast<uint8_t>(from_client ? 0 : 1), false, now};
        const FlowRef flow = machine.locate(event, machine.table().hash_of(parsed.key));
        last = flow.id;
        if (flow.id == no_flow || parsed.has(ParsedPacket::related))
            return carry_out(event, machine.without_flow(event, flow.id, *this));
        if (short_cuts && take_short_cut(event, flow)) return short_cut_effects(flow.id);
        const Effects effects = on_packet(event, flow);
        last = machine.locate(event, machine.table().hash_of(parsed.key)).id;
        return effects;
    }
    Effects on_packet(const PacketEvent& event, FlowRef flow) {
        return carry_out(event, machine.on_packet(event, flow, *this));
    }
    // With its verdict, if it gets to a worker.
    Disposition send(const frames::Data& frame, bool from_client, idslb_verdict verdict = {}) {
        const Effects effects = take(frame, from_client);
        return effects.kind == Effects::in_flight ? answer(verdict) : effects.disposition;
    }
    Outcome send(const Conversation& connection, bool from_client, std::string_view payload = "",
                 idslb_verdict verdict = {}) {
        return send(connection.frame(from_client, tcp::ack, payload), from_client, verdict).outcome();
    }
    void open(const Conversation& connection) {
        send(connection.frame(true, tcp::syn), true);
        send(connection.frame(false, tcp::syn | tcp::ack), false);
        send(connection, true);
    }
    void wait(uint64_t seconds) {
        now += seconds * second;
        machine.set_time(now, now);
        machine.age(2 * second);
        carry_out_flow_effects();
    }

    // ---- The workers ----

    Disposition answer(idslb_verdict verdict = {}) {
        verdict.sequence = in_flight.front().sequence;
        const DispatchedPacket packet = in_flight.front().packet();
        in_flight.pop_front();
        return machine.on_verdict(packet, verdict).disposition;
    }
    void replace_workers() {
        for (SlotView& slot : slots) slot = {static_cast<uint16_t>(slot.generation + 1), true};
        for (; !in_flight.empty(); in_flight.pop_front())
            machine.on_no_verdict(in_flight.front().packet(), false);
    }

    // ---- The operator, as RuleManager carries it out ----

    void reload(const std::string& config) {
        RuleSet next = RuleSet::compile(parse_settings(config, "sensor.toml"), 1);
        const auto orders_end =
            policy.rules.rules.begin() + static_cast<std::ptrdiff_t>(policy.rules.order_count);
        next.carry_ids_from(policy.rules);
        for (Rule& rule : next.rules) rule.id = rule.id != no_rule ? rule.id : next_id();
        next.rules.insert(next.rules.begin(), policy.rules.rules.begin(), orders_end);
        next.order_count = policy.rules.order_count;
        policy.rules = std::move(next);
        for_each_flow([this](FlowId id) { machine.on_new_rules(id); });
    }
    void command(Action action, const std::string& filter, bool timed = false) {
        const Rule rule{.id = timed ? next_id() : no_rule,
                        .action = action,
                        .cause = Cause::operator_order,
                        .filter = Filter({filter, "test"})};
        if (timed) {
            policy.rules.rules.insert(policy.rules.rules.begin(), rule);
            ++policy.rules.order_count;
        } else {
            policy.commands.push_back({rule, now});
        }
        for_each_flow([&](FlowId id) {
            const FlowName name = machine.table().name(id);
            if (name.key.depth() != 0) machine.on_new_rules(id);
            if (rule.matches_entry(name)) machine.on_command(id, action, rule.id);
        });
    }
    // Returns how many flows were freed.
    unsigned allow(uint32_t sid, const std::string& filter) {
        policy.rules.allowances.emplace_back(sid, Filter({filter, "test"}));
        unsigned freed = 0;
        for_each_flow([&](FlowId id) { freed += machine.free_if_allowed(id) ? 1 : 0; });
        return freed;
    }
    void expire_orders() {
        auto& rules = policy.rules.rules;
        rules.erase(rules.begin(),
                    rules.begin() + static_cast<std::ptrdiff_t>(std::exchange(policy.rules.order_count, 0)));
        for_each_flow([this](FlowId id) {
            if (machine.table().extra(id).by_order != Action::inspect ||
                machine.table()[id].state == FlowState::alias)
                machine.on_new_rules(id);
        });
    }

    const Flow& flow() const { return machine.table()[last]; }

    static constexpr uint32_t capacity = 64;
    FlowPolicy policy;
    std::array<SlotView, 2> slots{{{1, true}, {1, true}}};
    std::optional<Cause> refusal;
    std::deque<Sent> in_flight;
    Sent last_sent{};
    FlowId last = no_flow;  // the flow of the last packet
    bool short_cuts = false;
    unsigned short_cuts_taken = 0;
    Nanoseconds now = 1000 * second;
    std::vector<Flow> memory{FlowTable::bytes_for(capacity) / sizeof(Flow) + 1};
    FlowStateMachine machine{std::as_writable_bytes(std::span(memory)), capacity, policy, 0};

private:
    bool take_short_cut(const PacketEvent& event, FlowRef ref) {
        const Flow& flow = machine.table()[ref.id];
        const bool can_dispatch = flow.state == FlowState::inspected && !refusal && slots[flow.slot].open &&
                                  slots[flow.slot].serves(flow.generation());
        if (flow.key != event.parsed.key || !machine.has_short_cut(ref.id, event.parsed, event.length()) ||
            !(can_dispatch || (flow.is_exempt() && !flow.may_have_lapsed(now))))
            return false;
        ++short_cuts_taken;
        machine.take_short_cut(ref.id, event.parsed, event.length(), now, machine.clock());
        if (can_dispatch)
            dispatch(flow.slot, {.flow = ref, .flags = flow.usual_flags(), .share = flow.share()});
        return true;
    }
    Effects short_cut_effects(FlowId id) const {
        const Flow& flow = machine.table()[id];
        return flow.is_exempt() ? Effects{Effects::finish_exempt, flow.exempt_disposition(), flow.rule(), id}
                                : Effects();
    }
    RuleId next_id() { return last_id_ = static_cast<RuleId>(last_id_ % (first_order_id - 1) + 1); }
    void for_each_flow(const std::function<void(FlowId)>& visit) const {
        for (FlowId id = 0; id < machine.table().end(); ++id) {
            if (FlowTable::is_live(machine.table()[id])) visit(id);
        }
    }

    SlotView view(uint8_t slot) const override { return slots.at(slot); }
    uint8_t choose_slot(const ParsedPacket& /*packet*/, bool /*with_room*/) const override {
        return slots[0].open || !slots[1].open ? 0 : 1;
    }
    DispatchResult dispatch(uint8_t slot, const DispatchOptions& options) {
        if (!slots.at(slot).open) return {Cause::worker_down};
        if (refusal) return {refusal};
        in_flight.push_back(last_sent = {slot, options, ++sequence_});
        return {std::nullopt, sequence_};
    }
    Effects carry_out(const PacketEvent& event, const Effects& effects) {
        carry_out_flow_effects();
        if (effects.kind != Effects::dispatch) return effects;
        return machine.on_dispatch(event, effects, dispatch(effects.slot, effects.options), *this);
    }
    void carry_out_flow_effects() {
        for (const FlowEffect& effect : machine.flow_effects()) {
            if (effect.kind == FlowEffect::announce_end) machine.on_totals_read(effect.flow);
            for (Sent& sent : in_flight) {
                if (effect.kind == FlowEffect::disown && sent.options.flow.id == effect.flow)
                    sent.options.flow.id = no_flow;
            }
        }
        machine.flow_effects().clear();
    }

    RuleId last_id_ = 20;
    uint32_t sequence_ = 0;
};

inline constexpr idslb_verdict drops_packet{0, IDSLB_DROP, 0, IDSLB_REASON_RULE, 1};
inline constexpr idslb_verdict drops_flow{0, IDSLB_DROP, IDSLB_BLOCK_FLOW, IDSLB_REASON_RULE, 1};
inline constexpr idslb_verdict bypasses_flow{0, IDSLB_PASS, IDSLB_BYPASS_FLOW, 0, 0};

}  // namespace idslb::rig
