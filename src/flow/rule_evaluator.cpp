#include "flow/rule_evaluator.hpp"

namespace idslb {
namespace {

using Phase = FlowExtra::Phase;

// Enough for a long certificate chain.
constexpr uint32_t max_handshake_packets = 32;

bool is_from_client(const PacketEvent& packet, const Flow& flow) {
    return packet.parsed.direction == flow.connection.client();
}

}  // namespace

void RuleEvaluator::note_new_policy() {
    unenforced_rules_.reset();
    for (const Rule& rule : rules().rules) {
        if (rule.is_unenforced) unenforced_rules_.set(rule.id);
    }
}

PacketLayers RuleEvaluator::layers_of(const PacketEvent& packet) const {
    return {policy_->parser, packet.frame, packet.parsed, rules().bypass.trusted_tunnels};
}

const Rule* RuleEvaluator::rule_for(const PacketEvent& packet, const Content& content) const {
    return rules().rules.empty() ? nullptr : rules().match(layers_of(packet), content).rule;
}

// One packet shows one tunnel. With two, a trusted one must not earn a bypass for the other.
const Rule* RuleEvaluator::unless_untrusted(const Rule* rule, FlowId id) const {
    const FlowExtra& extra = table_.extra(id);
    const bool lets_through =
        rule != nullptr && (rule->action == Action::bypass || rule->action == Action::release);
    return lets_through && extra.joined != 0 && extra.untrusted != 0 ? nullptr : rule;
}

// While the rule stands, only the tunnel that matched it can show that it no longer does.
bool RuleEvaluator::is_blocked_in_other_tunnel(const PacketEvent& packet, FlowId id) const {
    const FlowExtra& extra = table_.extra(id);
    if (extra.joined == 0 || table_[id].state != FlowState::blocked ||
        extra.blocked_end == (packet.parsed.direction != 0))
        return false;
    const Rule* rule = rules().find(table_[id].rule());
    return rule != nullptr && rule->action == Action::block;
}

void RuleEvaluator::review(const PacketEvent& packet, FlowId id) {
    Flow& flow = table_[id];
    FlowExtra& extra = table_.extra(id);
    const PacketLayers layers = layers_of(packet);
    const unsigned end_bit = 1U << packet.parsed.direction;
    const bool is_fragment = packet.parsed.has(ParsedPacket::fragmented);
    // Each tunnel is looked at once. An alias has the mark for the second.
    if (!is_fragment && (extra.joined & end_bit) == 0) flow.rules_stale = false;
    extra.untrusted = (extra.untrusted & ~end_bit) | (layers.is_trusted() ? 0 : end_bit);

    const Rule* order = unless_untrusted(rules().match_orders(layers), id);
    if (is_blocked_in_other_tunnel(packet, id) && (order == nullptr || order->action != Action::release))
        return;
    if (order != nullptr && extra.by_order != order->action) ++counts[order->id].hits;
    extra.by_order = order != nullptr ? order->action : Action::inspect;
    review_rules(packet, layers, id);
    if (order != nullptr) extra.shuntable = false;
    // A fragment may show other ports than its receiver will see, so it starts no bypass.
    if (is_fragment && flow.state != FlowState::bypassed) {
        if (extra.by_order == Action::bypass) extra.by_order = Action::inspect;
        if (extra.by_rule == Action::bypass) extra.by_rule = Action::inspect;
    }
    transitions_.resolve(id, order != nullptr ? order->id : no_rule);
    if (flow.state == FlowState::blocked) extra.blocked_end = packet.parsed.direction != 0;
    if (flow.state == FlowState::inspected &&
        (extra.shuntable || extra.phase != Phase::none || extra.rule != no_rule))
        flow.needs_l7 = true;
}

void RuleEvaluator::review_rules(const PacketEvent& packet, const PacketLayers& layers, FlowId id) {
    const Flow& flow = table_[id];
    FlowExtra& extra = table_.extra(id);
    const bool opens =
        flow.state == FlowState::inspected && extra.phase == Phase::none &&
        extra.inspected.payload_packets == 0 &&
        (flow.key.is_tcp() ? (packet.parsed.tcp_flags & tcp::syn) != 0 && !flow.connection.is_established()
                           : flow.packets() == 0);
    // A flow that has matched nothing may never have been read, so it earns no bypass past a rule that asks.
    Content content{.matched_before = extra.rule};
    if (flow.key.is_tcp_or_udp() && (opens || extra.phase == Phase::reading || extra.rule == no_rule))
        content = Content::unread();
    content.gave_up = !opens && extra.phase != Phase::reading;
    const MatchResult result = rules().match_rules(layers, content);
    const Rule* rule = unless_untrusted(result.rule, id);
    extra.shuntable = rules().shunts(layers);
    if (result.pending && !content.gave_up) {
        if (!opens) return;
        extra.phase = Phase::reading;
        extra.inspected.client_start = first_client_sequence(packet.frame, packet.parsed);
    } else if (extra.phase == Phase::none || extra.phase == Phase::reading || rule == nullptr ||
               rule->id != extra.rule) {
        extra.phase = Phase::none;
        take_rule(id, rule);
    }
}

void RuleEvaluator::note_hit(FlowId id, const Rule& rule) {
    FlowExtra& extra = table_.extra(id);
    if (extra.rule != rule.id && extra.by_order == Action::inspect) ++counts[rule.id].hits;
    extra.rule = rule.id;
}

void RuleEvaluator::take_rule(FlowId id, const Rule* rule) {
    FlowExtra& extra = table_.extra(id);
    extra.by_rule = rule != nullptr ? rule->action : Action::inspect;
    if (rule != nullptr) {
        note_hit(id, *rule);
        extra.shuntable = false;
    } else {
        extra.rule = no_rule;
    }
}

RuleEvaluator::Request RuleEvaluator::follow(const PacketEvent& packet, FlowId id) {
    Flow& flow = table_[id];
    FlowExtra& extra = table_.extra(id);
    const bool has_payload = packet.parsed.payload_length != 0;
    Request request;
    if (has_payload && extra.phase != Phase::none)
        request = extra.phase == Phase::reading ? read(packet, id) : follow_handshake(packet, id);
    if (extra.had_drop && !request.then_block) request = {};
    count(id, packet.parsed, packet.length());
    if (extra.phase != Phase::none || request.shunt_for != Cause::none) return request;

    if (!extra.shuntable || extra.had_drop) {
        if (extra.rule == no_rule) flow.needs_l7 = false;
        return {};
    }
    return {is_past_limit(extra.inspected.payload_packets, flow.bytes()) ? Cause::shunt : Cause::none};
}

RuleEvaluator::Request RuleEvaluator::read(const PacketEvent& packet, FlowId id) {
    const Flow& flow = table_[id];
    FlowExtra& extra = table_.extra(id);
    FlowExtra::Inspected& state = extra.inspected;
    FlowReader* reader =
        state.payload_packets == 0 ? &readers_.take(id, state.reader) : readers_.find(id, state.reader);
    Content content = Content::unread();
    if (reader != nullptr) {
        if (state.payload_packets == 0) reader->start(state.client_start);
        content =
            reader->read(packet.frame, packet.parsed, is_from_client(packet, flow), rules(), readers_.tools);
    }
    content.gave_up |= reader == nullptr;
    const ClientHello hello = reader != nullptr ? reader->name().client_hello : ClientHello();
    MatchResult result = rules().match_rules(layers_of(packet), content);
    if (result.pending && hello.protocol == ClientHello::connect) {
        // No later name may undo a block on the host that the proxy is asked for.
        content.name_pending = false;
        const MatchResult by_host = rules().match_rules(layers_of(packet), content);
        if (by_host.rule != nullptr && by_host.rule->action == Action::block) result = by_host;
    }
    if (result.pending && !content.gave_up) return {};

    // Through a proxy, the TLS handshake is still to come, and it may name another server.
    if (hello.protocol == ClientHello::connect && !content.gave_up && result.rule != nullptr &&
        result.rule->reads_name && result.rule->action != Action::block)
        return {};
    if (reader != nullptr) readers_.give_back(state.reader);
    matches_given_up += content.gave_up ? 1 : 0;
    extra.phase = Phase::none;
    const Rule* rule = unless_untrusted(result.rule, id);
    if (rule == nullptr || rule->action == Action::inspect || extra.is_released()) {
        take_rule(id, rule);  // none of these changes the state
        return {};
    }

    // Suricata sees the handshake through, unless that would let a blocked request pass.
    note_hit(id, *rule);
    const bool blocks = rule->action == Action::block;
    const bool awaits_server = rule->reads_name && is_from_client(packet, flow) &&
                               (!blocks || (hello.protocol == ClientHello::tls && !hello.has_more));
    extra.phase = Phase::handshake;
    state.packets_left = !awaits_server ? 0 : hello.protocol == ClientHello::http ? 1 : max_handshake_packets;
    return awaits_server ? Request() : end_handshake(id);
}

// The handshake is over when the client speaks again after the server. A blocked client may not before.
RuleEvaluator::Request RuleEvaluator::follow_handshake(const PacketEvent& packet, FlowId id) {
    FlowExtra& extra = table_.extra(id);
    const Request last = end_handshake(id);
    const bool from_client = is_from_client(packet, table_[id]);
    uint32_t& left = extra.inspected.packets_left;
    if (!from_client) extra.phase = Phase::server_spoke;
    if (from_client && (extra.phase == Phase::server_spoke || last.then_block)) left = 0;
    if (left != 0) --left;
    return left == 0 ? last : Request();
}

RuleEvaluator::Request RuleEvaluator::end_handshake(FlowId id) const {
    const FlowExtra& extra = table_.extra(id);
    const Rule* rule = unless_untrusted(rules().find(extra.rule), id);
    if (rule == nullptr || rule->action == Action::inspect || extra.is_released()) return {};
    return {Cause::rule, rule->action == Action::block};
}

}  // namespace idslb
