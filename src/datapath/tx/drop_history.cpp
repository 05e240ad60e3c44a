#include "datapath/tx/drop_history.hpp"

#include <algorithm>
#include <utility>

#include "balance/placement.hpp"

namespace idslb {

namespace {

// A blocked flow's packets get no verdict, so they take the signature from the drop before.
uint32_t earlier_signature(std::span<const DropHistory::Entry> row, const FlowKey& key) {
    std::pair<Nanoseconds, uint32_t> latest{};
    for (const DropHistory::Entry& entry : row) {
        if (entry.packets != 0 && entry.name.key == key && entry.why.slot != DropReason().slot)
            latest = std::max(latest, {entry.last, entry.why.signature});
    }
    return latest.second;
}

}  // namespace

DropHistory::DropHistory(const TunnelSettings& tunnels, const QueuePlan& queues, FlowNews& news)
    : parser_(tunnels, random_seed(), true), queues_(queues), news_(news), entries_(capacity) {}

void DropHistory::note(Bytes frame, uint8_t port, Disposition disposition, DropReason why, bool forgiven,
                       Nanoseconds now) {
    constexpr size_t ways = 8;
    ParsedPacket packet;
    parser_.parse(frame, queues_.ports[port].link, packet);
    const auto row =
        std::span(entries_).subspan(packet.key.hash(parser_.secret()) % (capacity / ways) * ways, ways);
    const bool has_alert = why.signature != 0 && why.reason != IDSLB_REASON_FLOW;
    if (why.signature == 0 && (disposition.cause() == Cause::suricata || why.reason == IDSLB_REASON_FLOW))
        why.signature = earlier_signature(row, packet.key);
    auto entry = std::ranges::find_if(row, [&](const Entry& each) {
        return each.name.key == packet.key && each.disposition.index() == disposition.index() &&
               each.why == why && each.packets != 0;
    });
    if (entry == row.end()) {
        entry = std::ranges::min_element(row, {}, &Entry::last);
        *entry = {packet.name(), why, disposition, packet.direction, port, false, 0, now, now};
    }
    ++entry->packets;
    entry->last = now;
    // One for each alert that eve calls blocked, and otherwise one for each flow and cause.
    const bool was_forgiven = std::exchange(entry->forgiven, forgiven);
    if (news_.is_wanted && forgiven && (has_alert || !was_forgiven))
        news_.add({now, packet.name(), FlowNews::Kind::forgiven, packet.direction, disposition.cause(),
                   why.rule, FlowState::unused, why.reason, why.signature});
}

void DropHistory::note_allowed(Bytes frame, uint8_t port, uint32_t signature, Nanoseconds now) {
    if (!news_.is_wanted) return;
    ParsedPacket packet;
    parser_.parse(frame, queues_.ports[port].link, packet);
    news_.add({.time = now,
               .name = packet.name(),
               .kind = FlowNews::Kind::allowed,
               .sender = packet.direction,
               .signature = signature});
}

}  // namespace idslb
