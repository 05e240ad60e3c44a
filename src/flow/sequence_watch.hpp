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
        was_away,
    };

    Finding follow(const Segment& segment) {
        End& sender = ends_[segment.end];
        End& receiver = ends_[segment.end ^ 1];
        if (!sender.has_sent || !receiver.has_sent) return learn(segment);

        const bool jumps = is_after(segment.sequence, sender.next);
        if (jumps && receiver.acks_unseen) return Finding::was_away;
        if (receiver.has_hole && is_after(segment.acknowledged, receiver.hole)) return Finding::was_away;
        sender.acks_unseen = is_after(segment.acknowledged, receiver.next);
        if (sender.acks_unseen) return Finding::acks_unseen;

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

private:
    struct End {
        uint32_t next;  // after the last byte that has come by
        uint32_t hole;  // the first byte that it has left out
        bool is_known;
        bool has_sent;
        bool has_hole;
        bool acks_unseen;  // in its latest segment

        void reach(uint32_t sequence) {
            if (!is_known || is_after(sequence, next)) next = sequence;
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
};

}  // namespace idslb
