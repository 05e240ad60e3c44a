// Connections that come from another appliance on the link, under adopt_window = "always". Anyone can forge
// a packet in mid-stream, so each needs the word of both sides of the wire. A receiver that gets nothing says
// nothing, so it is asked with a probe.

#include "flow/state_machine.hpp"

namespace idslb {
namespace {

SequenceWatch::Segment sequences_of(const PacketEvent& packet) {
    const ParsedPacket& parsed = packet.parsed;
    const uint32_t flag = (parsed.tcp_flags & (tcp::syn | tcp::fin)) != 0 ? 1 : 0;
    return {parsed.direction, packet.tcp_word(4), parsed.payload_length + flag, packet.tcp_word(8)};
}

}  // namespace

// What was noted before the setting was last turned on is void.
SequenceWatch& FlowStateMachine::watch_of(FlowId id) {
    Watched& watched = watched_[id];
    if (watched.round != watch_round_) watched = {{}, watch_round_};
    return watched.watch;
}

[[gnu::flatten]] bool FlowStateMachine::follows_in_sequence(const PacketEvent& packet, FlowId id) {
    if (!packet.is_in_mid_stream()) return true;
    SequenceWatch& watch = watch_of(id);
    SequenceWatch next = watch;
    if (next.follow(sequences_of(packet)) != SequenceWatch::Finding::in_order) return false;
    watch = next;
    return true;
}

// For a packet of a provisional flow. Returns nothing if it is the proof.
std::optional<Effects> FlowStateMachine::await_other_side(const PacketEvent& packet, FlowId id,
                                                          const WorkerView& workers) {
    const Flow& flow = table_[id];
    const bool counts = packet.is_in_mid_stream() && is_on_its_side(packet, flow);
    if (counts && !packet.is_fragment()) {
        const SequenceWatch::Segment segment = sequences_of(packet);
        SequenceWatch& watch = watch_of(id);
        watch.note_ack(segment);
        if (!flow.connection.has_sent(segment.end ^ 1U)) {
            transitions_.follow_connection(id, segment.end, packet.segment(), packet.side);
        } else if (!watch.is_early(segment)) {
            watch.resume(segment);
            return std::nullopt;
        }
    }
    Effects effects = without_flow(packet, no_flow, workers);
    effects.probes = counts && effects.kind == Effects::dispatch;
    return effects;
}

// A connection that comes back still has its entry, and its worker would drop it for what it has missed.
SequenceWatch::Finding FlowStateMachine::watch_sequences(const PacketEvent& packet, FlowId id) {
    using Finding = SequenceWatch::Finding;
    const Flow& flow = table_[id];
    if (!flow.key.is_tcp() || flow.is_provisional()) return Finding::in_order;
    const bool is_read = flow.state == FlowState::inspected && flow.coverage.state() != Coverage::skipped;
    if (!is_read) {
        watch_of(id) = {};
        return Finding::in_order;
    }
    // A fragment does not show its segment's length.
    if (packet.is_fragment()) {
        watch_of(id).give_up();
        return Finding::in_order;
    }
    const bool opens = packet.segment() == Connection::Segment::syn_ack && !flow.connection.is_established();
    if (!opens && !packet.is_in_mid_stream()) return Finding::in_order;
    if (!is_on_its_side(packet, flow)) return Finding::in_order;

    const Finding finding = watch_of(id).follow(sequences_of(packet));
    if (finding != Finding::was_away) return finding;
    watch_of(id).resume(sequences_of(packet));
    note_passed_uninspected(id, Cause::orphaned);
    return finding;
}

}  // namespace idslb
