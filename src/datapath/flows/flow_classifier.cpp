#include "datapath/flows/flow_classifier.hpp"

namespace idslb {
namespace {

FlowNews::Kind news_of(FlowState state) {
    switch (state) {
        case FlowState::blocked: return FlowNews::Kind::blocked;
        case FlowState::bypassed: return FlowNews::Kind::bypassed;
        case FlowState::orphaned: return FlowNews::Kind::orphaned;
        default: return FlowNews::Kind::inspected;
    }
}

}  // namespace

PacketEvent FlowClassifier::event_of(const Packet& packet) const {
    const QueuePlan::PortPlan& port = context_.queue_map.ports[packet.port];
    return {packet.parsed, frame_of(packet.mbuf), port.side, port.needs_order, packet.time};
}

bool FlowClassifier::follows_in_sequence(const Packet& packet, FlowId id) {
    return !packet.parsed.key.is_tcp() || flows_.follows_in_sequence(event_of(packet), id);
}

FlowRef FlowClassifier::locate(const Packet& packet, uint64_t hash) {
    const uint64_t created = flows_.table().stats().created;
    const FlowRef flow = flows_.locate(event_of(packet), hash);
    if (flows_.table().stats().created != created) offload_.note_new_flow(packet);
    return flow;
}

void FlowClassifier::classify(const Packet& packet, FlowRef flow) {
    const PacketEvent event = event_of(packet);
    TracedPacket* traced = start_trace(packet);
    carry_out(packet, event, flows_.on_packet(event, flow, workers_), traced);
}

void FlowClassifier::classify_without_flow(const Packet& packet, FlowId parent) {
    const PacketEvent event = event_of(packet);
    TracedPacket* traced = start_trace(packet);
    carry_out(packet, event, flows_.without_flow(event, parent, workers_), traced);
}

void FlowClassifier::carry_out(const Packet& packet, const PacketEvent& event, Effects decided,
                               TracedPacket* traced) {
    carry_out_flow_effects();
    if (decided.probes) rejecter_.probe(packet.mbuf, packet.port);
    Effects done = decided;
    if (decided.kind == Effects::dispatch) {
        decided.options.is_traced = traced != nullptr;
        done = flows_.on_dispatch(event, decided, dispatcher_.dispatch(decided.slot, packet, decided.options),
                                  workers_);
        carry_out_flow_effects();
    }
    if (traced != nullptr) end_trace(*traced, packet, decided, done);
    finish(packet, done);
}

void FlowClassifier::finish(const Packet& packet, const Effects& effects) {
    switch (effects.kind) {
        case Effects::dispatch:
        case Effects::in_flight: return;
        case Effects::finish_exempt:
            return finish_exempt(egress_, packet, effects.flow, flows_.table()[effects.flow]);
        case Effects::hold:
            if (offload_.hold_until_withdrawn(packet, effects.flow)) return;
            return egress_.finish(packet,
                                  Disposition::uninspected(!context_.settings->ips(), Cause::opening_limit));
        case Effects::reset_orphan:
            rejecter_.reject(packet.mbuf, packet.port, IDSLB_REJECT_SOURCE | IDSLB_REJECT_DESTINATION);
            [[fallthrough]];
        case Effects::finish_orphan:
            dispatcher_.channels()[effects.slot].count_missed();
            return egress_.finish(packet, effects.disposition);
        case Effects::finish: break;
    }
    // A rule can also block a packet that no entry speaks for.
    if (news_.is_wanted && effects.rule != no_rule && !effects.disposition.passes())
        news_.add({context_.now, packet.parsed.name(), FlowNews::Kind::blocked, packet.parsed.direction,
                   effects.disposition.cause(), effects.rule});
    egress_.finish(packet, effects.disposition, {.rule = effects.rule});
}

Effects FlowClassifier::take_verdict(const InFlight& record, const idslb_verdict& verdict) {
    TracedPacket* traced = resume_trace(record);
    const Effects effects = flows_.on_verdict(record.packet(), verdict);
    carry_out_flow_effects();
    if (traced == nullptr) return effects;
    flows_.trace_into(nullptr);
    traced->verdict = verdict;
    traced->disposition = effects.disposition;
    return effects;
}

void FlowClassifier::take_late_verdict(const InFlight& record, const idslb_verdict& verdict) {
    flows_.on_late_verdict(record.packet(), verdict);
    carry_out_flow_effects();
}

Disposition FlowClassifier::take_no_verdict(const InFlight& record, bool worker_may_return) {
    TracedPacket* traced = resume_trace(record);
    const Disposition disposition = flows_.on_no_verdict(record.packet(), worker_may_return);
    carry_out_flow_effects();
    if (traced == nullptr) return disposition;
    flows_.trace_into(nullptr);
    traced->disposition = disposition;
    return disposition;
}

void FlowClassifier::take_flow_effects() {
    for (const FlowEffect& effect : flows_.flow_effects()) {
        switch (effect.kind) {
            case FlowEffect::log_change: log_change(effect); break;
            case FlowEffect::disown: dispatcher_.disown(effect.slot, effect.flow); break;
            case FlowEffect::announce_end:
                // A worker that cannot be told goes by the counts that it read last.
                if (!dispatcher_.announce_end(effect.slot, effect.flow)) flows_.on_totals_read(effect.flow);
                break;
            case FlowEffect::withdraw_from_nic: offload_.withdraw(effect.flow); break;
            case FlowEffect::note_closing: offload_.note_closing(effect.flow); break;
        }
    }
    flows_.flow_effects().clear();
}

void FlowClassifier::log_change(const FlowEffect& change) {
    if (!news_.is_wanted) return;
    const FlowTable& table = flows_.table();
    const auto client = static_cast<uint8_t>(table[change.flow].connection.client());
    news_.add({context_.now, table.name(change.flow), news_of(change.after), client, change.cause,
               change.rule, change.before});
}

TracedPacket* FlowClassifier::start_trace(const Packet& packet) {
    if (!is_traced(packet)) [[likely]]
        return nullptr;
    TracedPacket& traced = tracer_.add(packet);
    flows_.trace_into(&traced.steps);
    return &traced;
}

TracedPacket* FlowClassifier::resume_trace(const InFlight& record) {
    TracedPacket* traced = record.has(InFlight::traced) ? tracer_.end_flight(record.mbuf) : nullptr;
    if (traced != nullptr) flows_.trace_into(&traced->steps);
    return traced;
}

void FlowClassifier::end_trace(TracedPacket& traced, const Packet& packet, const Effects& decided,
                               const Effects& done) {
    flows_.trace_into(nullptr);
    traced.rule = done.rule;
    if (decided.flow != no_flow) {
        traced.flow = flows_.table()[decided.flow];
        if (traced.rule == no_rule) traced.rule = flows_.table().extra(decided.flow).rule;
    }
    if (decided.kind == Effects::dispatch) traced.slot = decided.slot;
    if (done.kind == Effects::in_flight) {
        traced.in_flight = packet.mbuf;
    } else if (done.kind != Effects::hold) {
        traced.disposition = done.disposition;
    }
}

}  // namespace idslb
