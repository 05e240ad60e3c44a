// Notices that a part of a TCP connection has gone another way, as through another appliance on the link.
// It takes the word of both ends for that: one has left bytes out, and the other has received them.
#pragma once

#include <array>
#include <cstdint>

namespace idslb {

class SequenceWatch {
public:
    struct Segment {
        unsigned end;
        uint32_t sequence;
        uint32_t length;  // a SYN or a FIN counts as one
        uint32_t acknowledged;
    };
    enum class Finding : uint8_t {
        in_order,
        skips,        // it comes after bytes that have not come by, as it does after any loss
        acks_unseen,  // it acknowledges such bytes, so it is forged or the connection was away
        early,        // a worker that started with it would not read the bytes before it as a part of it
        was_away,
    };

    Finding follow(const Segment& segment) {
        End& sender = ends_[segment.end];
        End& receiver = ends_[segment.end ^ 1];
        if (has_given_up_) return Finding::in_order;
        note_ack(segment);
        if (sender.is_resuming && is_early(segment)) return Finding::early;
        if (segment.length != 0) sender.is_resuming = false;
        if (!sender.has_sent || !receiver.has_sent) return learn(segment);

        const bool jumps = is_after(segment.sequence, sender.next);
        const bool acks_hole = receiver.has_hole && is_after(segment.acknowledged, receiver.hole);
        if (acks_hole || (jumps && receiver.acks_unseen))
            return is_early(segment) ? Finding::early : Finding::was_away;
        sender.acks_unseen = is_after(segment.acknowledged, receiver.next);
        if (sender.acks_unseen) return Finding::acks_unseen;
        if (is_after(segment.acknowledged, receiver.received)) receiver.received = segment.acknowledged;

        const bool goes_on = segment.sequence == sender.next;
        // Only the first hole is known, so the watch errs towards finding nothing.
        if (sender.hole - segment.sequence < segment.length) sender.has_hole = false;
        if (jumps && !sender.has_hole) {
            sender.hole = sender.next;
            sender.has_hole = true;
        }
        sender.reach(segment.sequence + segment.length);
        return sender.has_hole && !goes_on && segment.length != 0 ? Finding::skips : Finding::in_order;
    }

    void note_ack(const Segment& segment) {
        ends_[segment.end ^ 1].acked = segment.acknowledged;
        ends_[segment.end ^ 1].is_acked = true;
    }
    // Whether its receiver still waits for earlier bytes.
    bool is_early(const Segment& segment) const {
        const End& sender = ends_[segment.end];
        return segment.length != 0 && sender.is_acked && is_after(segment.sequence, sender.acked);
    }
    // For a pick-up with this segment. Each end's data must then begin where its receiver waits.
    void resume(const Segment& segment) {
        note_ack(segment);
        for (End& end : ends_) {
            const End before = end;
            end = {.acked = before.acked, .is_acked = before.is_acked, .is_resuming = true};
            // Bytes that came early may be acknowledged later, which must not look like another move.
            if (before.is_known && before.next - before.acked <= largest_window) end.reach(before.next);
        }
        ends_[segment.end].is_resuming = segment.length == 0;
    }
    // For when bytes have come by whose place is not known.
    void give_up() { has_given_up_ = true; }

private:
    static constexpr uint32_t largest_window = 1U << 30;

    struct End {
        uint32_t next = 0;      // after the last byte that has come by
        uint32_t hole = 0;      // the first byte that it has left out
        uint32_t acked = 0;     // by the other end's latest segment
        uint32_t received = 0;  // the highest ACK of bytes that have come by
        bool is_known : 1 = false;
        bool is_acked : 1 = false;
        bool is_resuming : 1 = false;
        bool has_sent : 1 = false;
        bool has_hole : 1 = false;
        bool acks_unseen : 1 = false;  // in its latest segment

        void reach(uint32_t sequence) {
            if (!is_known) next = received = sequence;
            // With far jumps, a sender could carry `next` round to before the bytes that it has really sent.
            if (is_after(sequence, next) && sequence - received <= largest_window) next = sequence;
            is_known = true;
        }
    };

    static bool is_after(uint32_t one, uint32_t other) { return static_cast<int32_t>(one - other) > 0; }

    // Until both ends have sent, a segment may be an old one that is sent again.
    Finding learn(const Segment& segment) {
        ends_[segment.end].has_sent = true;
        ends_[segment.end].reach(segment.sequence + segment.length);
        ends_[segment.end ^ 1].reach(segment.acknowledged);
        return Finding::in_order;
    }

    std::array<End, 2> ends_;
    bool has_given_up_ = false;
};

}  // namespace idslb
