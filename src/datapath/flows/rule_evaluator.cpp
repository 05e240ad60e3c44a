#include "datapath/flows/rule_evaluator.hpp"

#include "dpdk/mbuf.hpp"

namespace idslb {

namespace {

using Phase = FlowExtra::Phase;

// Enough for a long certificate chain.
constexpr uint32_t max_handshake_packets = 32;

bool is_from_client(const Packet& packet, const Flow& flow) {
    return packet.parsed.direction == flow.initiator();
}

}  // namespace

PacketLayers RuleEvaluator::layers_of(const Packet& packet) const {
    return {context_.settings->parser, frame_of(packet.mbuf), packet.parsed, rules().bypass.trusted_tunnels};
}

const Rule* RuleEvaluator::rule_for(const Packet& packet, const Content& content) const {
    return rules().rules.empty() ? nullptr : rules().match(layers_of(packet), content).rule;
}

void RuleEvaluator::review(const Packet& packet, FlowId id) {
    Flow& flow = context_.flows[id];
    FlowExtra& extra = context_.flows.extra(id);
    flow.clear(Flow::rules_stale);
    const PacketLayers layers = layers_of(packet);
    const bool opens =
        flow.state == FlowState::inspected && extra.phase == Phase::none &&
        extra.inspected.payload_packets == 0 &&
        (flow.key.is_tcp() ? (packet.parsed.tcp_flags & tcp::syn) != 0 && !flow.has(Flow::established)
                           : flow.packets() == 0);
    // A flow that has matched nothing may never have been read, so it earns no bypass past a rule that asks.
    Content content{.matched_before = extra.rule};
    if (flow.key.is_tcp_or_udp() && (opens || extra.phase == Phase::reading || extra.rule == no_rule))
        content = Content::unread();
    content.gave_up = !opens && extra.phase != Phase::reading;
    const MatchResult result = rules().match(layers, content);
    extra.shuntable = rules().shunts(layers);
    if (result.pending && !content.gave_up) {
        if (opens) start_reading(packet, id);
    } else if (extra.phase == Phase::none || extra.phase == Phase::reading || result.rule == nullptr ||
               result.rule->id != extra.rule) {
        extra.phase = Phase::none;
        apply(id, result.rule);
    }
    if (flow.state == FlowState::inspected &&
        (extra.shuntable || extra.phase != Phase::none || extra.rule != no_rule))
        flow.set(Flow::needs_l7);
}

void RuleEvaluator::note_hit(FlowId id, const Rule& rule) {
    FlowExtra& extra = context_.flows.extra(id);
    if (extra.rule != rule.id) ++context_.rule_counts[rule.id].hits;
    extra.rule = rule.id;
}

// A block outranks every bypass. Otherwise rules undo only what rules did.
void RuleEvaluator::apply(FlowId id, const Rule* rule) {
    const Flow& flow = context_.flows[id];
    FlowExtra& extra = context_.flows.extra(id);
    const bool by_rule = flow.is_exempt() && flow.rule != no_rule;
    const Action action = rule != nullptr ? rule->action : Action::inspect;
    if (rule != nullptr) {
        note_hit(id, *rule);
        extra.shuntable = false;
    } else {
        extra.rule = no_rule;
    }

    if (action == Action::release) {
        if (!extra.released) exempter_.release(id);
    } else if (action == Action::inspect || extra.released) {
        if (by_rule) exempter_.lift(id);
    } else if (by_rule || !flow.is_exempt() ||
               (action == Action::block && flow.state != FlowState::blocked)) {
        exempter_.exempt(id, action == Action::block ? FlowState::blocked : FlowState::bypassed, rule->cause,
                         rule->id);
    }
}

void RuleEvaluator::start_reading(const Packet& packet, FlowId id) {
    FlowExtra& extra = context_.flows.extra(id);
    extra.phase = Phase::reading;
    extra.inspected.client_start = first_client_sequence(frame_of(packet.mbuf), packet.parsed);
}

RuleEvaluator::Request RuleEvaluator::watch(const Packet& packet, FlowId id) {
    Flow& flow = context_.flows[id];
    FlowExtra& extra = context_.flows.extra(id);
    const bool has_payload = packet.parsed.payload_length != 0;
    Request request;
    if (has_payload && extra.phase != Phase::none)
        request = extra.phase == Phase::reading ? read(packet, id) : follow_handshake(packet, id);
    if (flow.state != FlowState::inspected) return {};
    if (extra.had_drop && !request.then_block) request = {};
    if (extra.rule != no_rule) context_.rule_counts[extra.rule].add(1, packet.length);
    if (has_payload && extra.inspected.payload_packets != UINT16_MAX) ++extra.inspected.payload_packets;
    if (extra.phase != Phase::none || request.shunt_for != Cause::none) return request;

    if (!extra.shuntable || extra.had_drop) {
        if (extra.rule == no_rule) flow.clear(Flow::needs_l7);
        return {};
    }
    const BypassSettings& limits = rules().bypass;
    const bool due = (limits.after_packets != 0 && extra.inspected.payload_packets >= limits.after_packets) ||
                     (limits.after_bytes != 0 && flow.bytes() >= limits.after_bytes);
    return {due ? Cause::shunt : Cause::none};
}

RuleEvaluator::Request RuleEvaluator::read(const Packet& packet, FlowId id) {
    const Flow& flow = context_.flows[id];
    FlowExtra& extra = context_.flows.extra(id);
    FlowExtra::Inspected& state = extra.inspected;
    FlowReader* reader =
        state.payload_packets == 0 ? &readers_.take(id, state.reader) : readers_.find(id, state.reader);
    Content content = Content::unread();
    if (reader != nullptr) {
        if (state.payload_packets == 0) reader->start(state.client_start);
        content = reader->read(frame_of(packet.mbuf), packet.parsed, is_from_client(packet, flow), rules(),
                               readers_.tools);
    }
    content.gave_up |= reader == nullptr;
    const MatchResult result = rules().match(layers_of(packet), content);
    if (result.pending && !content.gave_up) return {};

    const ClientHello client_hello = reader != nullptr ? reader->name().client_hello : ClientHello();
    if (reader != nullptr) readers_.give_back(state.reader);
    if (content.gave_up) context_.counters.count(Event::matches_given_up);
    extra.phase = Phase::none;
    if (result.action() == Action::inspect || result.action() == Action::release || extra.released) {
        apply(id, result.rule);
        return {};
    }

    // Suricata sees the handshake through, unless that would let a blocked request pass.
    note_hit(id, *result.rule);
    const bool blocks = result.action() == Action::block;
    const bool awaits_server =
        result.rule->reads_name && is_from_client(packet, flow) &&
        (!blocks || (client_hello.protocol == ClientHello::tls && !client_hello.has_more));
    extra.phase = Phase::handshake;
    state.packets_left = !awaits_server                               ? 0
                         : client_hello.protocol == ClientHello::http ? 1
                                                                      : max_handshake_packets;
    return awaits_server ? Request() : end_handshake(id);
}

// The handshake is over when the client speaks again after the server. A blocked client may not before.
RuleEvaluator::Request RuleEvaluator::follow_handshake(const Packet& packet, FlowId id) {
    FlowExtra& extra = context_.flows.extra(id);
    const Request last = end_handshake(id);
    const bool from_client = is_from_client(packet, context_.flows[id]);
    uint32_t& left = extra.inspected.packets_left;
    if (!from_client) extra.phase = Phase::server_spoke;
    if (from_client && (extra.phase == Phase::server_spoke || last.then_block)) left = 0;
    if (left != 0) --left;
    return left == 0 ? last : Request();
}

RuleEvaluator::Request RuleEvaluator::end_handshake(FlowId id) const {
    const Rule* rule = rules().find(context_.flows.extra(id).rule);
    if (rule == nullptr || rule->action == Action::inspect) return {};
    return {Cause::rule, rule->action == Action::block};
}

}  // namespace idslb
