#pragma once

#include <optional>

#include "base/clock.hpp"
#include "flow/flow.hpp"
#include "packet/bytes.hpp"

namespace idslb {

struct PacketEvent {
    const ParsedPacket& parsed;
    Bytes frame;
    uint8_t side = 0;          // of the wire: 1 for the later port of a pair
    bool needs_order = false;  // it came from one of a tap's several ports
    Nanoseconds time = 0;      // since 1970

    uint32_t length() const { return static_cast<uint32_t>(frame.size()); }
    uint32_t tcp_word(size_t offset) const { return be32(frame, parsed.transport_offset + offset); }
};

// Where a packet's flow is in the table. The hash is that of the entry's key.
struct FlowRef {
    FlowId id = no_flow;
    uint64_t hash = 0;
};

struct DispatchOptions {
    FlowRef flow{};
    uint64_t flow_bytes = 0;
    uint8_t flags = 0;  // the descriptor's
    Share share = Share::none;
    bool drop_after_log = false;  // a rule blocks the packet, and the worker only gets to log it
    Cause shunted_for = Cause::none;
};

// A packet that was dispatched. Its flow may have ended since.
struct DispatchedPacket {
    FlowId flow = no_flow;
    uint32_t flow_hash = 0;
    Cause shunted_for = Cause::none;
    bool drop_after_log = false;
    bool forwarded = false;  // it has left already
};

// What is to be done with a packet.
struct Effects {
    enum Kind : uint8_t {
        dispatched,
        finish,
        finish_exempt,  // the same, and its flow may go to the NIC
        reset,          // the same, and both ends get a RST
        hold,           // until its flow has left the NIC
    };

    Kind kind = dispatched;
    Disposition disposition{Outcome::inspected_pass};  // before the emergency switch
    RuleId rule = no_rule;
    FlowId flow = no_flow;
};

// A worker's slot, as one RX core sees it.
struct SlotView {
    uint16_t generation = 0;  // 0 with no worker
    bool open = false;
    bool frozen = false;
    bool draining = false;
    bool overloaded = false;

    bool serves(uint16_t placed_under) const { return placed_under == generation && generation != 0; }
    bool takes_new_flows() const { return open && !draining; }
};

// What the state machine asks of the packet path around it.
class FlowHost {
public:
    struct Dispatch {
        std::optional<Cause> refusal;
        uint32_t sequence = 0;
    };

    virtual SlotView view(uint8_t slot) const = 0;
    // With `with_room`, past workers that are overloaded.
    virtual uint8_t choose_slot(const ParsedPacket& packet, bool with_room) const = 0;
    // Hands the packet of the present event to a worker.
    virtual Dispatch dispatch(uint8_t slot, const DispatchOptions& options) = 0;
    virtual void count_missed(uint8_t slot) = 0;
    // Keeps verdicts on the connection that an id stood for from reaching the next one.
    virtual void disown(uint8_t slot, FlowId id) = 0;
    // Lets a worker read a retired flow's counters a last time. False if it cannot be told.
    virtual bool announce_end(uint8_t slot, FlowId id) = 0;

    virtual void note_new_flow() = 0;
    virtual void note_closing(FlowId id) = 0;
    virtual void withdraw_from_nic(FlowId id) = 0;
    // Between inspected, orphaned, bypassed and blocked.
    virtual void note_change(FlowId id, FlowState before, RuleId rule) = 0;

protected:
    ~FlowHost() = default;
};

}  // namespace idslb
