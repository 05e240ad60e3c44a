#pragma once

#include <vector>

#include "base/clock.hpp"
#include "packet/parser.hpp"

namespace idslb {

// Gives every fragment of a datagram the flow key that its first bytes name. Fragments that come
// before those bytes are held, within a fixed number and time. Nothing is reassembled or changed.
// The caller keeps the packets, and knows each by a slot number below `capacity`.
class FragmentTracker {
public:
    class Listener {
    public:
        virtual Bytes frame(uint32_t slot) = 0;
        virtual ParsedPacket& parsed(uint32_t slot) = 0;
        // The slot is free again. `matched`: its ParsedPacket now has the flow's key, and the
        // outermost of its `fragments` is gone. May not call the tracker.
        virtual void release(uint32_t slot, bool matched) = 0;

    protected:
        ~Listener() = default;
    };

    FragmentTracker(uint32_t capacity, Nanoseconds hold, Listener& listener);

    // A slot for the next fragment. When all are taken, the oldest datagram gives way.
    uint32_t reserve();

    // Releases the fragment at once if it can, after any that waited for it.
    void add(uint32_t slot, const Parser& parser, Nanoseconds now);

    void expire(Nanoseconds now);
    uint32_t held() const { return static_cast<uint32_t>(slots_.size() - free_.size()); }

private:
    static constexpr uint32_t none = UINT32_MAX;
    static constexpr unsigned ways = 4;

    // Which bytes have been seen. With too many gaps it keeps the earliest, and the record ages out.
    struct Coverage {
        struct Range {
            uint32_t begin;
            uint32_t end;
        };
        std::array<Range, 4> ranges;
        uint8_t count;
        uint32_t total;  // 0 until the last fragment

        void add(const Fragment& fragment);
        bool complete() const {
            return total != 0 && count == 1 && ranges[0].begin == 0 && ranges[0].end >= total;
        }
    };

    struct Datagram {
        uint64_t id = 0;
        Nanoseconds last_seen = 0;
        bool used = false;
        bool known = false;
        bool was_complete = false;  // `head` is that of the last datagram with this id
        uint32_t first_held = none;
        uint32_t last_held = none;
        Coverage coverage{};
        ParsedPacket head{};
    };

    struct Slot {
        Datagram* datagram = nullptr;
        uint32_t next_in_datagram = none;
        uint32_t older = none;  // all held slots, by arrival
        uint32_t newer = none;
        Nanoseconds since = 0;
    };

    Datagram& find_or_make(uint64_t id, Nanoseconds now);
    void hold(Datagram& datagram, uint32_t slot, Nanoseconds now);
    bool read_head(Datagram& datagram, const Parser& parser);
    void release_held(Datagram& datagram);

    Listener& listener_;
    Nanoseconds hold_;
    std::vector<Datagram> datagrams_;
    std::vector<Slot> slots_;
    std::vector<uint32_t> free_;
    uint32_t oldest_ = none;
    uint32_t newest_ = none;
};

}  // namespace idslb
