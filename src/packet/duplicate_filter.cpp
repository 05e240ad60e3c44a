#include "packet/duplicate_filter.hpp"

#include <algorithm>
#include <bit>
#include <random>

namespace idslb {
namespace {

// Enough for a window's packets at the most that one core takes. A full row only lets a duplicate through.
size_t rows_for(Nanoseconds window) {
    constexpr Nanoseconds per_row = 128;
    return std::bit_ceil(std::max<size_t>(window / per_row, 1024));
}

}  // namespace

DuplicateFilter::DuplicateFilter(Nanoseconds window, uint64_t secret)
    : window_(window), secret_(secret), rows_(rows_for(window)) {
    std::ranges::generate(keys_, std::mt19937_64(secret));
}

// NH, as in VMAC: whatever two texts of one length a sender chooses, one key in 2^64 gives them the same sum.
uint64_t DuplicateFilter::digest_of(Bytes bytes, uint64_t start) const {
    constexpr size_t step = 16;
    const auto product = [this](Bytes pair, size_t at, size_t key) {
        return __uint128_t{load<uint64_t>(pair, at) + keys_[key]} *
               (load<uint64_t>(pair, at + 8) + keys_[key + 1]);
    };
    uint64_t digest = start;
    do {
        const Bytes block = bytes.first(std::min(bytes.size(), sizeof keys_ - step));
        bytes = bytes.subspan(block.size());
        __uint128_t sum = 0;
        if (block.size() >= step) {
            const size_t whole = (block.size() - 1) / step;
#pragma GCC unroll 8
            for (size_t i = 0; i < whole; ++i) sum += product(block, step * i, 2 * i);
            sum += product(block, block.size() - step, keys_.size() - 2);
        } else {
            std::array<uint8_t, step> padded{};
            std::ranges::copy(block, padded.begin());
            sum = product(padded, 0, 0);
        }
        digest = secret_(static_cast<uint64_t>(sum), static_cast<uint64_t>(sum >> 64), digest);
    } while (!bytes.empty());
    return digest;
}

std::optional<DuplicateFilter::Sighting> DuplicateFilter::sight(Bytes frame, const ParsedPacket& packet,
                                                                uint8_t port) const {
    const bool detailed = packet.has(ParsedPacket::detailed);
    const size_t start = detailed ? packet.details.wire_frame : 0;
    const size_t offset = detailed ? packet.details.wire_ip : packet.ip_offset;
    if (offset == 0 || packet.is_malformed() || frame.size() > UINT16_MAX) return std::nullopt;
    const Bytes ip = frame.subspan(offset);
    const bool ipv6 = ip[0] >> 4 == 6;
    const size_t total = std::min<size_t>(ip.size(), ipv6 ? 40 + be16(ip, 4) : be16(ip, 2));

    // Without the traffic class, the TTL and the header's checksum.
    const uint64_t header = be64(ip, 0) & (ipv6 ? 0xf00fffffffffff00 : 0xff00ffffffffffff);
    const uint64_t place = uint64_t{packet.key.link()} << 16 | uint64_t{start != 0} << 8 | (ipv6 ? 0 : ip[9]);
    const uint64_t digest = digest_of(ip.first(total).subspan(ipv6 ? 8 : 12), secret_(header, place));

    uint64_t addresses = 0;
    uint64_t tags = 0;
    if (offset >= start + 14) {  // a mirror's tunnel may carry bare IP
        addresses = be64(frame, start);
        tags = be64(frame, start + 8) ^ (offset >= start + 22 ? be32(frame, start + 16) : 0);
    }
    const uint64_t path = secret_(addresses, tags, uint64_t{port} << 8 | ip[ipv6 ? 7 : 8]);
    const bool is_fragment = packet.has(ParsedPacket::fragmented) && packet.details.fragment_count != 0;
    return Sighting{digest, is_fragment ? packet.details.fragments[0].datagram : 0,
                    static_cast<uint16_t>(path), !ipv6 && be16(ip, 4) != 0};
}

// Suricata reassembles within one VLAN. So once a VLAN has given a datagram a fragment, it must give them
// all.
bool DuplicateFilter::is_duplicate(const Sighting& sighting, Nanoseconds time) {
    const bool in_any_vlan = repeats(sighting.digest, sighting, time);
    if (sighting.datagram == 0) [[likely]]
        return in_any_vlan;
    if (repeats(secret_(sighting.digest, sighting.datagram), sighting, time)) return true;
    const auto& entries = rows_[row_of(sighting.datagram)].entries;
    if (in_any_vlan && std::ranges::count(entries, sighting.datagram, &Entry::digest) == 0) return true;
    repeats(sighting.datagram, sighting, time);
    return false;
}

// A packet that is sent again comes by the path of the first. So by that path only a numbered packet is
// taken for a duplicate, and only once: a switch shows a frame on its way in and on its way out.
bool DuplicateFilter::repeats(uint64_t digest, const Sighting& sighting, Nanoseconds time) {
    constexpr uint64_t time_mask = (1ULL << 47) - 1;
    std::array<Entry, 4>& entries = rows_[row_of(digest)].entries;
    auto* found = std::ranges::find(entries, digest, &Entry::digest);
    // The window reaches both ways, as files have times out of order.
    if (found == entries.end()) {
        --found;  // the oldest
    } else if (((time - found->time + window_) & time_mask) <= 2 * window_) {
        if (found->path != sighting.path) return true;
        if (sighting.is_numbered && found->had_twin == 0) {
            found->had_twin = 1;
            return true;
        }
    }
    for (; found != entries.begin(); --found) found[0] = found[-1];
    entries[0] = {digest, time & time_mask, 0, sighting.path};
    return false;
}

}  // namespace idslb
