#include "datapath/flows/flow_classifier.hpp"

namespace idslb {

PacketEvent FlowClassifier::event_of(const Packet& packet) {
    const QueuePlan::PortPlan& port = context_.queue_map.ports[packet.port];
    packet_ = &packet;
    return {packet.parsed, frame_of(packet.mbuf), port.side, port.needs_order, packet.time};
}

void FlowClassifier::note_change(FlowId id, FlowState before, RuleId rule) {
    if (!news_.is_wanted) return;
    const Flow& flow = flows_.table()[id];
    const FlowNews::Kind kind = flow.state == FlowState::blocked    ? FlowNews::Kind::blocked
                                : flow.state == FlowState::bypassed ? FlowNews::Kind::bypassed
                                : flow.state == FlowState::orphaned ? FlowNews::Kind::orphaned
                                                                    : FlowNews::Kind::inspected;
    news_.add({context_.now, flows_.table().name(id), kind, static_cast<uint8_t>(flow.initiator()),
               flow.cause, rule, before});
}

void FlowClassifier::carry_out(const Packet& packet, const Effects& effects) {
    // A rule can also block a packet that no entry speaks for.
    if (news_.is_wanted && effects.kind == Effects::finish && effects.rule != no_rule &&
        !effects.disposition.passes())
        news_.add({context_.now, packet.parsed.name(), FlowNews::Kind::blocked, packet.parsed.direction,
                   effects.disposition.cause(), effects.rule});
    switch (effects.kind) {
        case Effects::dispatched: return;
        case Effects::finish_exempt:
            return finish_exempt(egress_, packet, effects.flow, flows_.table()[effects.flow]);
        case Effects::hold:
            if (offload_.hold_until_withdrawn(packet, effects.flow)) return;
            return egress_.finish(packet,
                                  Disposition::uninspected(!context_.settings->ips(), Cause::opening_limit));
        case Effects::reset:
            rejecter_.reject(packet.mbuf, packet.port, IDSLB_REJECT_SOURCE | IDSLB_REJECT_DESTINATION);
            [[fallthrough]];
        case Effects::finish: return egress_.finish(packet, effects.disposition, {.rule = effects.rule});
    }
}

}  // namespace idslb
