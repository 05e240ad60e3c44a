#pragma once

#include <optional>
#include <vector>

#include "base/clock.hpp"
#include "packet/bytes.hpp"
#include "packet/parsed_packet.hpp"

namespace idslb {

// Tells a packet that a mirror has shown before from one that was sent again. For one thread.
class DuplicateFilter {
public:
    static constexpr Nanoseconds usual_window = 2 * millisecond;
    static constexpr Nanoseconds longest_window = 100 * millisecond;

    struct Sighting {
        uint64_t digest;    // of all that no router or switch changes, from the IP header on
        uint64_t datagram;  // what a fragment is reassembled by, with its VLANs; otherwise 0
        uint16_t path;      // of what they do change
        bool is_numbered;   // its sender gives each packet another id
    };

    DuplicateFilter(Nanoseconds window, uint64_t secret);

    // Nothing for a packet that is never a duplicate: one that is malformed, or not IP.
    std::optional<Sighting> sight(Bytes frame, const ParsedPacket& packet, uint8_t port) const;
    void prefetch(const Sighting& sighting) const { __builtin_prefetch(&rows_[row_of(sighting.digest)], 1); }
    // Remembers the packet if it is not one.
    bool is_duplicate(const Sighting& sighting, Nanoseconds time);

private:
    struct Entry {
        uint64_t digest;
        uint64_t time : 47;
        uint64_t had_twin : 1;  // on the same path
        uint64_t path : 16;
    };
    struct alignas(64) Row {
        std::array<Entry, 4> entries;
    };

    size_t row_of(uint64_t digest) const { return digest & (rows_.size() - 1); }
    bool repeats(uint64_t digest, const Sighting& sighting, Nanoseconds time);
    uint64_t digest_of(Bytes bytes, uint64_t start) const;

    Nanoseconds window_;
    KeyedHash secret_;
    std::array<uint64_t, 256> keys_{};
    std::vector<Row> rows_;
};

}  // namespace idslb
