// Finds a packet's entry in the table, or makes one. A flow with a tunnel for each direction has two.

#include "flow/state_machine.hpp"

namespace idslb {

FlowRef FlowStateMachine::locate(const PacketEvent& packet, uint64_t hash) {
    const ParsedPacket& parsed = packet.parsed;
    if (parsed.has(ParsedPacket::not_ip)) return {no_flow, hash};
    FlowId id = table_.find(hash, parsed.key, parsed.ipv6);
    if (id != no_flow && table_[id].state == FlowState::alias) {
        if (const FlowRef target = follow_alias(packet, {id, hash}); target.id != no_flow) return target;
        id = no_flow;
    }
    // Such a packet goes where a flow goes, and starts none.
    if (parsed.has(ParsedPacket::related)) return {id, hash};

    const bool is_in_tunnel = parsed.key.depth() != 0;
    if (id != no_flow) {
        // This direction uses the flow's own tunnel after all, so whoever joined it was somebody else.
        if (is_in_tunnel) table_.extra(id).joined &= ~(1U << parsed.direction);
        return {id, hash};
    }
    if (is_in_tunnel) {
        if (const FlowRef other = join_other_half(packet, hash); other.id != no_flow) return other;
    }
    return {add_entry(packet, parsed.key), hash};
}

FlowId FlowStateMachine::add_entry(const PacketEvent& packet, const FlowKey& key) {
    const ParsedPacket& parsed = packet.parsed;
    const FlowId id = table_.insert(table_.hash_of(key), key, parsed.ipv6);
    if (id == no_flow) return no_flow;
    Flow& flow = table_[id];
    flow.last_seen = clock_;
    if (shares_link_) watch_of(id) = {};
    flow.ordering = packet.needs_order && (parsed.tcp_flags & tcp::syn) != 0;
    flow.rules_stale = !policy_->rules.is_empty();
    if (key.depth() == 0) return id;
    table_.await_other_half(id);
    if (!evaluator_.layers_of(packet).is_trusted()) table_.extra(id).untrusted = 1U << parsed.direction;
    return id;
}

// Starts a flow with this packet in the place of an old one. Only the tunnels carry over.
FlowId FlowStateMachine::replace_entry(const PacketEvent& packet, FlowId old) {
    const FlowKey key = table_[old].key;
    const FlowExtra tunnels = table_.extra(old);
    end_earlier_verdict(old);
    transitions_.end_for_reuse(old);
    const FlowId id = add_entry(packet, key);
    if (id == no_flow) return no_flow;
    table_.extra(id).joined = tunnels.joined;
    table_.extra(id).untrusted |= tunnels.untrusted;
    table_[id].ordering = false;  // this packet is past TapOrder
    return id;
}

// Suricata's key leaves tunnels out, so a connection with one for each direction is one flow to it.
FlowRef FlowStateMachine::join_other_half(const PacketEvent& packet, uint64_t hash) {
    const ParsedPacket& parsed = packet.parsed;
    const FlowId id = table_.find_other_half(parsed.key, parsed.ipv6);
    if (id == no_flow) return {};
    // Each direction has one tunnel, or anyone could put packets into another's flow.
    if (table_[id].connection.has_sent(parsed.direction) || table_.extra(id).joined != 0) return {};
    const bool is_trusted = evaluator_.layers_of(packet).is_trusted();
    const bool both_are_trusted = is_trusted && table_.extra(id).untrusted == 0;
    // A bypass that is already under way was earned by the other tunnel alone.
    if (table_[id].state == FlowState::bypassed && !both_are_trusted) return {};

    const FlowKey key = table_[id].key;
    const FlowId alias = table_.insert(hash, parsed.key, parsed.ipv6);
    if (alias == no_flow) return {};
    if (alias == id) {  // making room has evicted it
        transitions_.end(alias);
        return {};
    }
    transitions_.make_alias(alias, id);
    table_.extra(id).joined = 1U << parsed.direction;
    if (!is_trusted) table_.extra(id).untrusted |= 1U << parsed.direction;
    if (!policy_->rules.is_empty()) table_[id].rules_stale = true;
    return {id, table_.hash_of(key)};
}

// Ends the alias if it no longer leads anywhere.
FlowRef FlowStateMachine::follow_alias(const PacketEvent& packet, FlowRef alias) {
    const FlowRef target = table_.target_of(alias.id);
    if (target.id == no_flow || (table_.extra(target.id).joined >> packet.parsed.direction & 1) == 0) {
        transitions_.end(alias.id);
        return {};
    }
    if (table_[alias.id].rules_stale) table_[target.id].rules_stale = true;
    table_[alias.id].rules_stale = false;
    return target;
}

}  // namespace idslb
