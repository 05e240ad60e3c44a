#include "datapath/tx/drop_history.hpp"

#include <algorithm>

#include "balance/placement.hpp"

namespace idslb {

DropHistory::DropHistory(const TunnelSettings& tunnels)
    : parser_(tunnels, random_seed(), true), entries_(capacity) {}

void DropHistory::note(Bytes frame, uint8_t port, Disposition disposition, DropReason why, Nanoseconds now) {
    constexpr size_t ways = 4;
    ParsedPacket packet;
    parser_.parse(frame, 0, packet);
    const auto row = std::span(entries_).subspan(
        (packet.key.hash(parser_.secret()) + disposition.index()) % (capacity / ways) * ways, ways);
    auto entry = std::ranges::find_if(row, [&](const Entry& each) {
        return each.name.key == packet.key && each.disposition.index() == disposition.index() &&
               each.why == why && each.packets != 0;
    });
    if (entry == row.end()) {
        entry = std::ranges::min_element(row, {}, &Entry::last);
        *entry = {packet.name(), why, disposition, packet.direction, port, 0, now, now};
    }
    ++entry->packets;
    entry->last = now;
}

}  // namespace idslb
