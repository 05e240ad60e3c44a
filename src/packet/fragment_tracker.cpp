#include "packet/fragment_tracker.hpp"

#include <algorithm>
#include <numeric>

namespace idslb {
namespace {

constexpr Nanoseconds datagram_life = 60 * second;  // Suricata's defrag timeout
constexpr size_t records_per_slot = 8;
constexpr size_t max_head = 1024;  // of a frame stitched together to read its headers

void adopt(ParsedPacket& packet, const ParsedPacket& head) {
    const ParsedPacket::Details own = packet.details;
    const uint8_t unwrapped = packet.traits & ParsedPacket::unwrapped;
    packet = head;
    packet.traits = (head.traits & ~ParsedPacket::unwrapped) | unwrapped;
    packet.details.inner = own.inner;
    packet.payload_length = 0;
    packet.details.outer_fold = own.outer_fold;
    packet.details.later_fragment_bytes = own.fragments[0].offset != 0 ? own.fragments[0].length : 0;
    packet.details.fragments[0] = head.details.fragments[1];
    packet.details.fragments[0].length = 0;  // its bytes are spread over the outer fragments
    packet.details.fragment_count = head.details.fragment_count - 1;
}

}  // namespace

void FragmentTracker::Coverage::add(const Fragment& fragment) {
    Range added{fragment.offset, uint32_t{fragment.offset} + fragment.length};
    if (!fragment.more) total = added.end;
    uint8_t kept = 0;
    for (uint8_t i = 0; i < count; ++i) {
        if (ranges[i].end < added.begin || ranges[i].begin > added.end) {
            ranges[kept++] = ranges[i];
        } else {
            added = {std::min(added.begin, ranges[i].begin), std::max(added.end, ranges[i].end)};
        }
    }
    count = kept;
    if (count < ranges.size()) {
        ranges[count++] = added;
    } else if (Range& last = *std::ranges::max_element(ranges, {}, &Range::begin); added.begin < last.begin) {
        last = added;
    }
}

FragmentTracker::FragmentTracker(uint32_t capacity, Nanoseconds hold, Listener& listener)
    : listener_(listener),
      hold_(hold),
      datagrams_(capacity * records_per_slot),
      slots_(capacity),
      free_(capacity) {
    std::iota(free_.begin(), free_.end(), 0);
}

uint32_t FragmentTracker::reserve() {
    if (free_.empty()) release_held(*slots_[oldest_].datagram);
    const uint32_t slot = free_.back();
    free_.pop_back();
    return slot;
}

void FragmentTracker::add(uint32_t slot, const Parser& parser, Nanoseconds now) {
    const Fragment fragment = listener_.parsed(slot).details.fragments[0];
    Datagram& datagram = find_or_make(fragment.datagram, now);
    datagram.last_seen = now;
    datagram.coverage.add(fragment);
    hold(datagram, slot, now);
    // The first head stands: a second one with other ports cannot draw the rest elsewhere.
    if (!datagram.known && fragment.offset < max_head) datagram.known = read_head(datagram, parser);
    if (!datagram.known) return;
    release_held(datagram);
    if (!datagram.coverage.complete()) return;
    datagram.known = false;
    datagram.was_complete = true;
    datagram.coverage = {};
}

void FragmentTracker::expire(Nanoseconds now) {
    while (oldest_ != none && slots_[oldest_].since + hold_ <= now) {
        // No new head has come, so these are duplicates. The old head then stands for any that does.
        Datagram& datagram = *slots_[oldest_].datagram;
        datagram.known = datagram.was_complete;
        release_held(datagram);
    }
}

// Datagrams whose head is unknown give way first, so headless floods cannot displace the rest.
FragmentTracker::Datagram& FragmentTracker::find_or_make(uint64_t id, Nanoseconds now) {
    const std::span set(&datagrams_[id % (datagrams_.size() / ways) * ways], ways);
    const auto alive = [now](const Datagram& datagram) {
        return datagram.used && datagram.last_seen + datagram_life > now;
    };
    for (Datagram& datagram : set) {
        if (datagram.id == id && alive(datagram)) return datagram;
    }
    Datagram& victim = *std::ranges::min_element(set, {}, [&](const Datagram& datagram) {
        return std::tuple(alive(datagram), !datagram.was_complete || datagram.first_held != none,
                          datagram.known, datagram.last_seen);
    });
    release_held(victim);
    victim = {.id = id, .used = true};
    return victim;
}

void FragmentTracker::hold(Datagram& datagram, uint32_t slot, Nanoseconds now) {
    slots_[slot] = {.datagram = &datagram, .older = newest_, .since = now};
    (newest_ == none ? oldest_ : slots_[newest_].newer) = slot;
    newest_ = slot;
    (datagram.first_held == none ? datagram.first_held : slots_[datagram.last_held].next_in_datagram) = slot;
    datagram.last_held = slot;
}

// A first fragment may end inside the headers, by design of the sender. Then the next ones' bytes
// are appended to a copy, until the headers are whole.
bool FragmentTracker::read_head(Datagram& datagram, const Parser& parser) {
    const Coverage& seen = datagram.coverage;
    const bool newest_is_first = listener_.parsed(datagram.last_held).details.fragments[0].offset == 0;
    if (!newest_is_first && std::none_of(seen.ranges.begin(), seen.ranges.begin() + seen.count,
                                         [](auto range) { return range.begin == 0; })) {
        return false;
    }
    const auto holding = [&](size_t position) {
        unsigned most = max_head / 8;  // keeps a flood of overlaps from costing quadratic time
        uint32_t slot = datagram.first_held;
        for (; slot != none && most-- != 0; slot = slots_[slot].next_in_datagram) {
            const Fragment& piece = listener_.parsed(slot).details.fragments[0];
            if (piece.offset <= position && position < size_t{piece.offset} + piece.length) return slot;
        }
        return none;
    };
    uint32_t first = holding(0);
    if (first == none && newest_is_first) first = datagram.last_held;
    if (first == none) return false;
    datagram.was_complete = false;
    datagram.head = listener_.parsed(first);
    const Fragment opening = datagram.head.details.fragments[0];
    size_t size = size_t{opening.data_offset} + opening.length;
    if (datagram.head.defect() != Defect::truncated || size >= max_head || opening.length == 0) return true;

    std::array<uint8_t, max_head> stitched;
    std::copy_n(listener_.frame(first).begin(), size, stitched.begin());
    while (size < max_head) {
        const size_t position = size - opening.data_offset;
        const uint32_t slot = holding(position);
        if (slot == none) break;
        const Fragment& piece = listener_.parsed(slot).details.fragments[0];
        const Bytes data =
            listener_.frame(slot).subspan(piece.data_offset, piece.length).subspan(position - piece.offset);
        const size_t taken = std::min(data.size(), max_head - size);
        std::copy_n(data.begin(), taken, &stitched[size]);
        size += taken;
    }
    parser.parse_layers({stitched.data(), size}, datagram.head.key.link(), datagram.head, true);
    // A snapped frame parses otherwise once stitched; its own parse is then the best there is.
    if (datagram.head.details.fragment_count == 0) datagram.head = listener_.parsed(first);
    return datagram.head.defect() != Defect::truncated || size == max_head || seen.complete();
}

void FragmentTracker::release_held(Datagram& datagram) {
    while (datagram.first_held != none) {
        const uint32_t slot = datagram.first_held;
        const Slot& links = slots_[slot];
        datagram.first_held = links.next_in_datagram;
        (links.older == none ? oldest_ : slots_[links.older].newer) = links.newer;
        (links.newer == none ? newest_ : slots_[links.newer].older) = links.older;
        if (datagram.known) adopt(listener_.parsed(slot), datagram.head);
        free_.push_back(slot);
        listener_.release(slot, datagram.known);
    }
}

}  // namespace idslb
