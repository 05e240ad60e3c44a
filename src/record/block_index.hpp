#pragma once

#include "packet/flow_pattern.hpp"
#include "packet/parser.hpp"
#include "record/pcapng.hpp"

namespace idslb {

// What the index says of one chunk of a recording. It is stored as it is, so a change here or
// in IndexKeys needs a new version; an entry of another version is rebuilt from the packets.
struct IndexEntry {
    static constexpr uint64_t version_1 = 0x01'58'44'49'42'4c'44'49;
    static constexpr size_t max_bytes = 1 << 20;  // in a chunk

    uint64_t magic = version_1;
    uint64_t offset = 0;
    uint64_t length = 0;
    Nanoseconds first_time = UINT64_MAX;
    Nanoseconds last_time = 0;
    uint64_t checksum = 0;
    std::array<uint64_t, 506> bloom{};

    void add(uint64_t key) { word(key) |= bits(key); }
    bool may_hold(uint64_t key) const {
        return (const_cast<IndexEntry*>(this)->word(key) & bits(key)) == bits(key);
    }

    void seal() { checksum = digest(); }
    bool is_sound() const { return magic == version_1 && checksum == digest(); }

private:
    uint64_t& word(uint64_t key) { return bloom[(key >> 32) * bloom.size() >> 32]; }
    static uint64_t bits(uint64_t key) {
        return 1ULL << (key & 63) | 1ULL << (key >> 6 & 63) | 1ULL << (key >> 12 & 63);
    }
    uint64_t digest() const;
};
static_assert(sizeof(IndexEntry) == 4096);

// What packets are filed under.
class IndexKeys {
public:
    explicit IndexKeys(const TunnelSettings& tunnels) : parser_(tunnels, 0, true) {}

    // Files a packet under the addresses, ports and flow of each layer, and under its datagram.
    void file(const pcapng::Packet& packet, IndexEntry& entry);
    // Keys that every packet of the pattern is filed under.
    std::vector<uint64_t> of(const FlowPattern& pattern) const;

    // Calls `visit` with each IP layer, outermost first, and with the packet that an ICMP error quotes.
    template <typename Visit>
    void for_each_layer(Bytes frame, Visit visit) const {
        ParsedPacket inner;
        parser_.parse(frame, 0, inner);
        ParsedPacket layer;
        for (unsigned depth = 0; depth < inner.key.depth() + (inner.has(ParsedPacket::related) ? 1U : 0);
             ++depth) {
            parser_.parse_outer(frame, 0, static_cast<uint8_t>(depth), layer);
            visit(layer);
        }
        visit(inner);
    }

private:
    uint64_t address(const Prefix& host) const {
        return hash_(host.bits[0], host.bits[1], host.ipv6 ? 6 : 4);
    }
    uint64_t port(uint16_t number) const { return hash_(number, 0, 1); }
    uint64_t flow(std::array<uint64_t, 2> addresses, std::array<uint16_t, 2> ports) const {
        return hash_(addresses[0], ports[0], 2) + hash_(addresses[1], ports[1], 2);
    }
    void file_as_tcpdump_sees_it(Bytes frame, IndexEntry& entry) const;

    Parser parser_;
    KeyedHash hash_{0};
};

}  // namespace idslb
