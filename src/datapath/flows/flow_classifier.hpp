#pragma once

#include "datapath/flows/offload_link.hpp"
#include "datapath/tx/rejecter.hpp"
#include "datapath/workers/dispatcher.hpp"

namespace idslb {

// Turns packets into the state machine's events, and carries out their effects.
class FlowClassifier final : FlowHost {
public:
    FlowClassifier(const RxContext& context, std::span<std::byte> memory, uint32_t capacity,
                   Dispatcher& dispatcher, OffloadLink& offload, Egress& egress, Rejecter& rejecter,
                   FlowNews& news)
        : context_(context),
          dispatcher_(dispatcher),
          offload_(offload),
          egress_(egress),
          rejecter_(rejecter),
          news_(news),
          flows_(memory, capacity, *context.settings, *this, context.thread) {}

    FlowStateMachine& flows() { return flows_; }

    bool may_follow_flows() const { return !context_.settings->rules.is_empty(); }

    // What stays the same for a burst. The compiler would load each anew after every store of a byte.
    struct Burst {
        Channel* channels;
        Egress& egress;
        Dispatcher& dispatcher;
        FlowId hidden_flow;
        uint16_t clock;
    };
    Burst start_burst() {
        return {dispatcher_.channels().data(), egress_, dispatcher_, dispatcher_.hidden_flow(),
                flows_.clock()};
    }

    // Returns false if the packet must go the long way.
    [[gnu::always_inline]] bool take_short_cut(const Burst& burst, const Packet& packet, const Flow& flow,
                                               FlowRef ref) {
        if (!flows_.has_short_cut(ref.id, packet.parsed, packet.length)) return false;
        if (flow.state == FlowState::inspected) {
            Channel& channel = burst.channels[flow.slot];
            if (flow.generation() != channel.generation() || !channel.allows_short_cut()) return false;
            if (!flow.has(Flow::established) && channel.overloaded) return false;
            flows_.take_short_cut(ref.id, packet.parsed, packet.length, packet.time, burst.clock);
            burst.dispatcher.dispatch_plain(channel, flow.slot, packet, ref, ref.id | burst.hidden_flow,
                                            flow.pick_up_flags(), flow.share());
        } else {
            if (!flow.is_exempt() || flow.may_have_lapsed(packet.time)) return false;
            flows_.take_short_cut(ref.id, packet.parsed, packet.length, packet.time, burst.clock);
            finish_exempt(burst.egress, packet, ref.id, flow);
        }
        return true;
    }

    FlowRef locate(const Packet& packet, uint64_t hash) { return flows_.locate(event_of(packet), hash); }
    void classify(const Packet& packet, FlowRef flow) {
        carry_out(packet, flows_.on_packet(event_of(packet), flow));
    }
    void classify_without_flow(const Packet& packet, FlowId parent) {
        carry_out(packet, flows_.without_flow(event_of(packet), parent));
    }

private:
    [[gnu::always_inline]] void finish_exempt(Egress& egress, const Packet& packet, FlowId id,
                                              const Flow& flow) {
        offload_.note_packet(packet, id, flow);
        egress.finish(
            packet, flow.exempt_disposition(),
            {.rule = flow.rule(), .slot = flow.cause == Cause::suricata ? flow.slot : DropReason().slot});
    }
    PacketEvent event_of(const Packet& packet);
    void carry_out(const Packet& packet, const Effects& effects);

    SlotView view(uint8_t slot) const override { return dispatcher_.channels()[slot].view(); }
    uint8_t choose_slot(const ParsedPacket& packet, bool with_room) const override {
        return dispatcher_.choose_slot(packet, with_room);
    }
    Dispatch dispatch(uint8_t slot, const DispatchOptions& options) override {
        return dispatcher_.dispatch(slot, *packet_, options);
    }
    void count_missed(uint8_t slot) override { dispatcher_.channels()[slot].count_missed(); }
    void disown(uint8_t slot, FlowId id) override { dispatcher_.disown(slot, id); }
    bool announce_end(uint8_t slot, FlowId id) override { return dispatcher_.announce_end(slot, id); }
    void note_new_flow() override { offload_.note_new_flow(*packet_); }
    void note_closing(FlowId id) override { offload_.note_closing(id); }
    void note_change(FlowId id, FlowState before, RuleId rule) override;
    void withdraw_from_nic(FlowId id) override { offload_.withdraw(id); }

    const RxContext& context_;
    Dispatcher& dispatcher_;
    OffloadLink& offload_;
    Egress& egress_;
    Rejecter& rejecter_;
    FlowNews& news_;
    FlowStateMachine flows_;
    const Packet* packet_ = nullptr;  // of the present event
};

}  // namespace idslb
