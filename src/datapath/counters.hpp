#pragma once

#include "base/histogram.hpp"
#include "config/settings.hpp"
#include "packet/outcome.hpp"

namespace idslb {

// Things worth counting that are not outcomes.
enum class Event : uint8_t {
    untracked,
    handed_over,
    fragments,
    fragments_unmatched,
    held_for_order,
    order_timeouts,
    matches_given_up,
    freezes,
    rejects_sent,
    rejects_unsent,
    congestion_marks,
    wrapped_fragments,
    unenforced
};
inline constexpr auto event_names = std::to_array<std::string_view>(
    {"untracked", "handed_over", "fragments", "fragments_unmatched", "held_for_order", "order_timeouts",
     "matches_given_up", "freezes", "rejects_sent", "rejects_unsent", "congestion_marks", "wrapped_fragments",
     "unenforced"});

// One thread's. Others read them through core calls.
struct Counters {
    std::array<uint64_t, Disposition::count> dispositions{};
    std::array<uint64_t, max_ports> received{};
    std::array<uint64_t, max_ports> transmitted{};
    std::array<uint64_t, Disposition::count> disposition_bytes{};
    std::array<uint64_t, max_ports> received_bytes{};
    std::array<uint64_t, max_ports> transmitted_bytes{};
    uint64_t put_in_rings = 0;  // the appliance's private ones
    uint64_t taken_from_rings = 0;
    uint64_t packets_and_verdicts = 0;  // from ports and from workers
    std::array<uint64_t, event_names.size()> events{};
    std::array<uint64_t, defect_names.size()> defects{};
    std::array<uint64_t, wrapper_names.size()> wrapped{};  // in tunnels that are not to be unwrapped
    Histogram verdict_times;                               // of a sample of the packets in flight

    void count(Disposition disposition, uint64_t bytes, uint64_t packets = 1) {
        dispositions[disposition.index()] += packets;
        disposition_bytes[disposition.index()] += bytes;
    }
    void count(Event event) { ++events[static_cast<size_t>(event)]; }
};

}  // namespace idslb
