// Gives a flow the verdict that it had before the appliance started.

#include "flow/state_machine.hpp"
#include "flow/stored/earlier_verdicts.hpp"

namespace idslb {

// For a flow's first packet. Returns whether the run before knew the flow.
bool FlowStateMachine::restore(const PacketEvent& packet, FlowId id) {
    if (policy_->earlier == nullptr || !policy_->ips()) return false;
    const EarlierVerdicts::Entry* entry = policy_->earlier->find(table_.name(id), now_);
    if (entry == nullptr) return false;
    const StoredVerdict& verdict = entry->verdict;
    const bool is_tcp = table_[id].key.is_tcp();
    restore_connection(packet, id, verdict);
    table_[id].counters.last_time_ns = packet.time;

    // No worker has seen its start. Only after drops of single datagrams can one simply go on.
    if (is_tcp || verdict.blocked_by_worker || !verdict.had_drop) {
        transitions_.follow_coverage(id, Coverage::Event::let_go);
        transitions_.place(id, table_[id].slot, 0);
    }
    if (entry->standing == EarlierVerdicts::Standing::released) return true;

    FlowExtra& extra = table_.extra(id);
    extra.had_drop = verdict.had_drop;
    extra.had_flow_drop = verdict.blocked_by_worker;
    table_.dropped_by(id) = verdict.sid;
    if (verdict.blocked_by_worker) extra.by_worker = WorkerAction::block;
    if (verdict.blocked_by_command) extra.by_command = Action::block;
    if (const Rule* rule = policy_->rules.find_block_on_content(verdict.rule)) {
        extra.rule = rule->id;
        extra.by_rule = Action::block;
    }
    transitions_.resolve(id);
    free_if_allowed(id);
    return true;
}

// A blocked connection's packets move nothing, so its handshake is stepped through here. The ports may have
// changed places since, so the sides of the wire are taken from this packet.
void FlowStateMachine::restore_connection(const PacketEvent& packet, FlowId id,
                                          const StoredVerdict& verdict) {
    using Segment = Connection::Segment;
    const unsigned client = verdict.client;
    const unsigned side = packet.parsed.direction == client ? packet.side : packet.side ^ 1U;
    const bool is_tcp = table_[id].key.is_tcp();
    transitions_.set_client(id, client);
    transitions_.follow_connection(id, client, is_tcp ? Segment::syn : Segment::data, side);
    if (!verdict.is_established) return;
    transitions_.follow_connection(id, client ^ 1U, is_tcp ? Segment::syn_ack : Segment::data, side ^ 1U);
    transitions_.follow_connection(id, client, Segment::data, side);
}

// The flow that takes this one's place must not be given its verdict.
void FlowStateMachine::end_earlier_verdict(FlowId id) const {
    if (policy_->earlier == nullptr) return;
    if (const EarlierVerdicts::Entry* entry = policy_->earlier->find(table_.name(id), now_))
        entry->standing = EarlierVerdicts::Standing::over;
}

}  // namespace idslb
