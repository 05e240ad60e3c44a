// What goes into the flow state machine, and what comes out.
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
    Connection::Segment segment() const { return Connection::segment_of(parsed.tcp_flags); }
    bool is_syn() const { return segment() == Connection::Segment::syn; }
    bool is_in_mid_stream() const {
        return parsed.key.is_tcp() && (parsed.tcp_flags & (tcp::syn | tcp::rst | tcp::ack)) == tcp::ack;
    }
    bool is_fragment() const { return parsed.has(ParsedPacket::fragmented); }
};

// A worker's slot, as one RX core sees it.
struct SlotView {
    uint16_t generation = 0;  // 0 with no worker
    bool open = false;
    bool frozen = false;
    bool draining = false;
    bool overloaded = false;
    bool is_ips = true;  // its worker may still run in the mode from before a reload

    bool serves(uint16_t placed_under) const { return placed_under == generation && generation != 0; }
    bool takes_new_flows() const { return open && !draining; }
};

// The workers, as one RX core sees them. Asking changes nothing.
class WorkerView {
public:
    virtual SlotView view(uint8_t slot) const = 0;
    // With `with_room`, past workers that are overloaded.
    virtual uint8_t choose_slot(const ParsedPacket& packet, bool with_room) const = 0;

protected:
    ~WorkerView() = default;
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
    bool drop_after_log = false;  // the packet is blocked, and the worker only gets to log it
    Cause shunted_for = Cause::none;
    bool is_traced = false;
};

struct DispatchResult {
    std::optional<Cause> refusal;
    uint32_t sequence = 0;
};

// A packet that was dispatched. Its flow may have ended since.
struct DispatchedPacket {
    FlowId flow = no_flow;
    uint32_t flow_hash = 0;
    Cause shunted_for = Cause::none;
    bool drop_after_log = false;
    bool forwarded = false;    // it has left already
    bool is_fragment = false;  // the worker was not told its flow
};

// What is to be done with a packet.
struct Effects {
    enum Kind : uint8_t {
        dispatch,  // offer it to the worker in `slot`, and report the result to on_dispatch()
        in_flight,
        finish,
        finish_exempt,  // the same, and its flow may go to the NIC
        finish_orphan,  // the same, and the worker in `slot` has missed it
        reset_orphan,   // the same again, and both ends get a RST
        hold,           // until its flow has left the NIC
    };

    Kind kind = in_flight;
    Disposition disposition{Outcome::inspected_pass};  // before the emergency switch
    RuleId rule = no_rule;
    FlowId flow = no_flow;
    uint8_t slot = 0;
    DispatchOptions options{};
    bool probes = false;  // its receiver is asked for an ACK
};

// What is to be done about a flow. Any event can leave some, and they are carried out before its Effects.
struct FlowEffect {
    enum Kind : uint8_t {
        log_change,    // it went from `before` to `after`
        disown,        // verdicts on the connection that its id stood for must not reach the next one
        announce_end,  // its worker is to read its counters a last time, and then on_totals_read() is due
        withdraw_from_nic,
        note_closing,  // to the NIC's cache
    };

    Kind kind;
    FlowId flow;
    uint8_t slot = 0;
    FlowState before = FlowState::unused;
    FlowState after = FlowState::unused;
    Cause cause = Cause::none;
    RuleId rule = no_rule;
};

// The steps that the machines took for one traced packet. Every name is a constant.
class FlowSteps {
public:
    struct Step {
        std::string_view machine;
        std::string_view from;
        std::string_view event;
        std::string_view to;
    };

    void add(const Step& step) {
        if (count_ < steps_.size()) steps_[count_++] = step;
    }
    std::span<const Step> all() const { return std::span(steps_).first(count_); }

private:
    std::array<Step, 12> steps_;  // more than a packet and its verdict can cause
    size_t count_ = 0;
};

}  // namespace idslb
