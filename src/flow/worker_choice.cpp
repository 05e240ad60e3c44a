// Which worker a flow has: its first, the next when that is gone, and none while it is an orphan.

#include "flow/state_machine.hpp"

namespace idslb {
namespace {

// The worker that knows the old flow is the one to end it.
uint8_t slot_to_start_over_on(const PacketEvent& packet, const Flow& flow, const WorkerView& workers) {
    if (workers.view(flow.slot).takes_new_flows()) return flow.slot;
    return workers.choose_slot(packet.parsed, true);
}

// Whether the worker that it was placed on has had a part of it that the next would need.
bool had_session(const Flow& flow) {
    if (!flow.key.is_tcp()) return false;
    if (flow.connection.is_established()) return true;
    if (flow.generation() == 0) return false;
    return flow.connection.began_with_syn() || flow.coverage.state() == Coverage::picked_up;
}

// In ips, a connection that shows up in mid-stream may have been left to Suricata's own policy.
bool was_left_in_mid_stream(const Flow& flow) {
    if (flow.coverage.state() != Coverage::whole) return false;
    return !flow.connection.is_answered() && !flow.connection.began_with_syn();
}

// After a reload to ips, a worker of the old mode would neither read such a connection nor drop it.
bool would_pass_unread(const PacketEvent& packet, const Flow& flow, const FlowPolicy& policy) {
    if (!policy.ips() || !flow.coverage.predates_ips() || !policy.misses_packets) return false;
    return packet.is_in_mid_stream() && policy.failure.existing != ExistingConnections::pass;
}

}  // namespace

void FlowStateMachine::place(FlowId id, uint8_t slot, const WorkerView& workers) {
    const SlotView worker = workers.view(slot);
    transitions_.place(id, slot, worker.generation);
    const bool is_outside_ips = !policy_->ips() || (worker.generation != 0 && !worker.is_ips);
    // An orphan gets a place for a SYN, which says nothing of the old connection.
    if (!table_[id].coverage.is_broken()) transitions_.set_predates_ips(id, is_outside_ips);
}

void FlowStateMachine::place_to_start_over(const PacketEvent& packet, FlowId id, const WorkerView& workers) {
    place(id, slot_to_start_over_on(packet, table_[id], workers), workers);
}

bool FlowStateMachine::is_older_than_appliance(const PacketEvent& packet) const {
    const ParsedPacket& parsed = packet.parsed;
    if (!packet.is_in_mid_stream() || !policy_->adopts(now_)) return false;
    // Once a half-open flow has been evicted, an unknown connection may be one that we have forgotten.
    // On a shared link, a flood must not end the moves for good.
    if (policy_->ips()) return shares_link_ || table_.stats().half_open_evicted == 0;
    // A stray FIN has nothing to read, and keeps the event that Suricata has for it.
    return packet.segment() != Connection::Segment::fin || parsed.payload_length != 0;
}

// A worker takes whoever it hears first on a UDP flow for the client, and its parsers then miss the requests.
void FlowStateMachine::note_unseen_start(FlowId id) {
    const Flow& flow = table_[id];
    if (!flow.key.is_tcp_or_udp() || flow.key.is_tcp() || table_.extra(id).had_drop) return;
    transitions_.follow_coverage(id, Coverage::Event::let_go);
    transitions_.place(id, flow.slot, 0);
}

// For a flow's first packet.
void FlowStateMachine::begin(const PacketEvent& packet, FlowId id, const WorkerView& workers) {
    place(id, workers.choose_slot(packet.parsed, true), workers);
    if (restore(packet, id)) return;
    // Just after the start, the first packet of a UDP flow may be an answer.
    if (policy_->adopts(now_) && now_ < policy_->adopt_until) note_unseen_start(id);
    const bool is_older = is_older_than_appliance(packet);
    if (!is_older && !would_pass_unread(packet, table_[id], *policy_))
        return transitions_.set_client(id, packet.parsed.initiator());

    // The end with the higher port is the client, until its worker learns better from the data.
    const FlowKey& key = table_[id].key;
    transitions_.set_client(id, key.port(1) > key.port(0) ? 1 : 0);
    if (is_older) return note_passed_uninspected(id, Cause::predates);
    transitions_.follow_coverage(id, Coverage::Event::ids_missed);
}

// Only a TCP connection in ips cannot simply move.
void FlowStateMachine::replace_worker(const PacketEvent& packet, FlowId id, const WorkerView& workers) {
    const Flow& flow = table_[id];
    if (had_session(flow)) note_passed_uninspected(id, Cause::orphaned);
    if (flow.coverage.is_broken()) return;
    note_unseen_start(id);
    place(id, workers.choose_slot(packet.parsed, true), workers);
}

// Returns whether a worker takes it.
bool FlowStateMachine::pick_up_orphan(const PacketEvent& packet, FlowId id, const WorkerView& workers) {
    const Flow& flow = table_[id];
    // What an overload has let pass says nothing against the connection, so no setting ends it.
    const bool has_gap = flow.coverage.state() == Coverage::gap;
    const ExistingConnections existing = policy_->existing_for(flow.coverage.predates_ips());
    if (!has_gap && existing != ExistingConnections::inspect) return false;
    // What a signature once dropped, the sender will send again, and a worker in mid-stream might miss it.
    if (table_.extra(id).must_not_pass_unread()) return false;
    // A SYN asks for a new connection.
    if (packet.is_syn()) return false;

    const uint8_t slot = slot_to_start_over_on(packet, flow, workers);
    const SlotView worker = workers.view(slot);
    if (!worker.open) return false;
    // It would be shed again at once.
    if (has_gap && worker.overloaded) return false;

    const Cause cause = flow.cause == Cause::predates ? Cause::predates : Cause::none;
    transitions_.follow_coverage(id, Coverage::Event::tcp_taken, cause);
    place(id, slot, workers);
    return true;
}

// Sees that a flow to be inspected has a worker, where that can be. Returns whether that worker must
// forget what it knows of the flow.
bool FlowStateMachine::find_worker(const PacketEvent& packet, FlowId id, const WorkerView& workers) {
    const Flow& flow = table_[id];
    if (flow.is_exempt()) return false;
    if (flow.coverage.state() == Coverage::skipped) {
        place_to_start_over(packet, id, workers);
        return true;
    }
    // A change of mode marks every flow, and a worker of the old mode would still drop this one unread.
    const bool may_have_left_ips = flow.rules_stale && !policy_->ips();
    if (may_have_left_ips && was_left_in_mid_stream(flow) && is_older_than_appliance(packet))
        note_passed_uninspected(id, Cause::predates);
    const bool has_its_worker = workers.view(flow.slot).serves(flow.generation());
    if (!flow.coverage.is_broken() && !has_its_worker) replace_worker(packet, id, workers);
    return flow.coverage.is_broken() && pick_up_orphan(packet, id, workers);
}

Effects FlowStateMachine::finish_orphan(const PacketEvent& packet, FlowId id, const WorkerView& workers) {
    const Flow& flow = table_[id];
    const bool some_worker_is_ready = workers.view(workers.choose_slot(packet.parsed, false)).open;
    Cause cause = flow.cause;
    // Once its own worker is back or replaced, worker_down no longer speaks for it.
    if (cause == Cause::worker_down && some_worker_is_ready && !workers.view(flow.slot).frozen)
        cause = Cause::orphaned;
    Effects effects{
        .kind = Effects::finish_orphan, .disposition = uninspected(cause, id), .flow = id, .slot = flow.slot};
    if (cause != Cause::orphaned && cause != Cause::predates) return effects;

    const ExistingConnections existing = policy_->existing_for(flow.coverage.predates_ips());
    // A RST is never answered with another.
    if (existing == ExistingConnections::reset && packet.segment() != Connection::Segment::rst)
        effects.kind = Effects::reset_orphan;
    // It waits for a worker, and follows worker_down meanwhile. One that had a drop waits for good.
    if (existing == ExistingConnections::inspect) {
        const bool passes = policy_->failure.pass_when_down && !table_.extra(id).must_not_pass_unread();
        effects.disposition =
            Disposition::uninspected(passes, some_worker_is_ready ? cause : Cause::worker_down);
    }
    return effects;
}

}  // namespace idslb
