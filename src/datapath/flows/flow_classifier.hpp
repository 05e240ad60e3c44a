#pragma once

#include "datapath/flows/offload_link.hpp"
#include "datapath/flows/tracer.hpp"
#include "datapath/tx/rejecter.hpp"
#include "datapath/workers/dispatcher.hpp"

namespace idslb {

// Turns packets and verdicts into the state machine's events, and carries out their effects.
class FlowClassifier : Pinned {
public:
    FlowClassifier(const RxContext& context, std::span<std::byte> memory, uint32_t capacity,
                   Dispatcher& dispatcher, OffloadLink& offload, Egress& egress, Rejecter& rejecter,
                   FlowNews& news, Tracer& tracer)
        : context_(context),
          dispatcher_(dispatcher),
          workers_(dispatcher),
          offload_(offload),
          egress_(egress),
          rejecter_(rejecter),
          news_(news),
          tracer_(tracer),
          flows_(memory, capacity, *context.settings, context.thread) {}

    FlowStateMachine& flows() { return flows_; }

    bool may_follow_flows() const { return !context_.settings->rules.is_empty(); }
    bool is_tracing() const { return tracer_.is_on(); }
    bool is_traced(const Packet& packet) const {
        return tracer_.is_on() && tracer_.wants(packet, context_.settings->parser);
    }

    // What stays the same for a burst. The compiler would load each anew after every store of a byte.
    struct Burst {
        Channel* channels;
        Egress& egress;
        Dispatcher& dispatcher;
        FlowId flow_id_mask;
        uint16_t clock;
        bool shares_link;
    };
    Burst start_burst() {
        return {dispatcher_.channels().data(), egress_,        dispatcher_,
                dispatcher_.flow_id_mask(),    flows_.clock(), context_.settings->shares_link()};
    }

    // Returns false if the packet must go the long way.
    [[gnu::always_inline]] bool take_short_cut(const Burst& burst, const Packet& packet, const Flow& flow,
                                               FlowRef ref) {
        if (!flows_.has_short_cut(ref.id, packet.parsed, packet.length)) return false;
        if (flow.state == FlowState::inspected) {
            Channel& channel = burst.channels[flow.slot];
            if (flow.generation() != channel.generation() || !channel.allows_short_cut()) return false;
            if (!flow.connection.is_established() && channel.overloaded) return false;
            if (burst.shares_link && !follows_in_sequence(packet, ref.id)) [[unlikely]]
                return false;
            flows_.take_short_cut(ref.id, packet.parsed, packet.length, packet.time, burst.clock);
            burst.dispatcher.dispatch_plain(channel, flow.slot, packet, ref, ref.id | burst.flow_id_mask,
                                            flow.usual_flags(), flow.share());
        } else {
            if (!flow.is_exempt() || flow.may_have_lapsed(packet.time)) return false;
            flows_.take_short_cut(ref.id, packet.parsed, packet.length, packet.time, burst.clock);
            finish_exempt(burst.egress, packet, ref.id, flow);
        }
        return true;
    }

    FlowRef locate(const Packet& packet, uint64_t hash);
    void classify(const Packet& packet, FlowRef flow);
    void classify_without_flow(const Packet& packet, FlowId parent);
    Effects take_verdict(const InFlight& record, const idslb_verdict& verdict);
    void take_late_verdict(const InFlight& record, const idslb_verdict& verdict);
    Disposition take_no_verdict(const InFlight& record, bool worker_may_return);
    // Call after other events too, and before any entry can end.
    void carry_out_flow_effects() {
        if (!flows_.flow_effects().empty()) take_flow_effects();
    }

private:
    class Workers final : public WorkerView {
    public:
        explicit Workers(const Dispatcher& dispatcher) : dispatcher_(dispatcher) {}
        SlotView view(uint8_t slot) const override { return dispatcher_.channels()[slot].view(); }
        uint8_t choose_slot(const ParsedPacket& packet, bool with_room) const override {
            return dispatcher_.choose_slot(packet, with_room);
        }

    private:
        const Dispatcher& dispatcher_;
    };

    [[gnu::always_inline]] void finish_exempt(Egress& egress, const Packet& packet, FlowId id,
                                              const Flow& flow) {
        offload_.note_packet(packet, id, flow);
        egress.finish(
            packet, flow.exempt_disposition(),
            {.rule = flow.rule(), .slot = flow.cause == Cause::suricata ? flow.slot : DropReason().slot});
    }
    PacketEvent event_of(const Packet& packet) const;
    bool follows_in_sequence(const Packet& packet, FlowId id);
    TracedPacket* start_trace(const Packet& packet);
    void end_trace(TracedPacket& traced, const Packet& packet, const Effects& decided, const Effects& done);
    TracedPacket* resume_trace(const InFlight& record);
    void carry_out(const Packet& packet, const PacketEvent& event, Effects decided, TracedPacket* traced);
    void finish(const Packet& packet, const Effects& effects);
    void take_flow_effects();
    void log_change(const FlowEffect& change);

    const RxContext& context_;
    Dispatcher& dispatcher_;
    Workers workers_;
    OffloadLink& offload_;
    Egress& egress_;
    Rejecter& rejecter_;
    FlowNews& news_;
    Tracer& tracer_;
    FlowStateMachine flows_;
};

}  // namespace idslb
