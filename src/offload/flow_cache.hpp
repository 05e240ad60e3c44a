#pragma once

#include <deque>
#include <list>
#include <unordered_map>

#include "offload/messages.hpp"
#include "offload/nic_port.hpp"

namespace idslb {

// Keeps the heaviest bypassed and blocked flows in the NICs. Runs on the offload thread.
class FlowCache : Pinned {
public:
    FlowCache(std::vector<NicPort>& ports, std::vector<OffloadRings*> all_rings);

    // Returns whether there was work.
    bool step();
    void withdraw_all();
    bool has_unsent_events() const;
    void send_events();

private:
    struct Entry;

    // One direction of a flow on one port, which is what one rule can match.
    struct Direction {
        Entry* entry;
        uint8_t port;
        uint8_t direction;
        std::optional<uint16_t> vlan;
        uint32_t default_length;
        uint64_t weight = 0;  // bytes; halved every second
        Nanoseconds last_active = 0;
        Nanoseconds placed_at = 0;
        PlacedRule rule{};
    };

    struct Entry {
        uint8_t core;
        FlowId flow;
        FlowName name;
        bool forward;
        Nanoseconds closes_at = UINT64_MAX;
        std::list<Direction> directions{};
    };

    bool take_requests();
    void take(uint8_t core, const OffloadRequest& request);
    bool fits(const Direction& direction) const;
    void line_up();
    bool place_next();
    bool make_room_for(const Direction& direction);
    void review();
    bool is_spent(Direction& direction);
    bool collect(Direction& direction);
    void unplace(Direction& direction);
    void withdraw(Entry& entry);

    std::vector<NicPort>& ports_;
    std::vector<OffloadRings*> all_rings_;
    std::vector<std::deque<OffloadEvent>> unsent_;  // by core
    std::unordered_map<uint64_t, Entry> entries_;
    size_t max_entries_ = 65536;
    std::vector<uint64_t> waiting_;              // keys of entries, the heaviest last
    std::vector<std::vector<uint64_t>> placed_;  // the same for each port, the lightest last
    Nanoseconds now_ = 0;
    Nanoseconds next_line_up_ = 0;
    Nanoseconds next_review_ = 0;
};

}  // namespace idslb
