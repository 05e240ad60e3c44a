#pragma once

#include <net/ethernet.h>

#include <bitset>
#include <vector>

#include "packet/bytes.hpp"
#include "packet/parsed_packet.hpp"

namespace idslb {

// The defaults are those of a stock suricata.yaml.
struct TunnelSettings {
    std::vector<uint16_t> vxlan_ports{4789};
    std::vector<uint16_t> geneve_ports{6081};
    std::vector<uint16_t> teredo_ports{3544};
    unsigned depth = 8;

    static constexpr unsigned max_depth = 16;
    bool operator==(const TunnelSettings&) const = default;
};

// Finds a frame's innermost flow. It descends where Suricata does and stops where Suricata does:
// a difference either way would let a sender split a flow between workers.
class Parser {
public:
    Parser(TunnelSettings tunnels, uint64_t secret, bool track_vlans);

    [[gnu::always_inline]] void parse(Bytes frame, uint8_t link, ParsedPacket& out) const {
        if (!parse_plain(frame, link, out)) [[unlikely]]
            parse_layers(frame, link, out, false);
    }

    // `stitched`: the frame is a first fragment with the data of the next ones appended.
    void parse_layers(Bytes frame, uint8_t link, ParsedPacket& out, bool stitched) const;

    // The layer that is `depth` tunnels deep, as filters see it: with its VLAN ids, and as itself
    // even if it is an ICMP error.
    void parse_outer(Bytes frame, uint8_t link, uint8_t depth, ParsedPacket& out) const;

    bool tracks_vlans() const { return vlan_mask_ != 0; }
    void track_vlans(bool track) { vlan_mask_ = track ? ~0ULL : 0; }
    const KeyedHash& secret() const { return secret_; }

private:
    friend class LayerWalk;

    static constexpr size_t ethernet_size = 14;
    static constexpr size_t shortest_plain_frame = ethernet_size + 20 + 8;

    static uint16_t fold(uint64_t bits) {
        bits ^= bits >> 32;
        return static_cast<uint16_t>(bits ^ (bits >> 16));
    }

    // `ports` is source << 16 | destination; `service` has the rest of FlowKey::service.
    static void set_ipv4_key(Bytes ip, uint32_t ports, uint64_t service, ParsedPacket& out) {
        const uint64_t forward = be64(ip, 12);
        const uint64_t backward = std::rotl(forward, 32);
        const uint32_t swapped = std::rotl(ports, 16);
        const bool reversed = ((forward & ~0xffffffffULL) | ports) > ((backward & ~0xffffffffULL) | swapped);
        out.key.addresses = reversed ? backward : forward;
        out.key.service = service | (reversed ? swapped : ports);
        out.direction = reversed ? 1 : 0;
        out.address_fold = fold(forward);
    }

    void set_ipv6_key(Bytes ip, uint32_t ports, uint64_t service, ParsedPacket& out) const {
        const Ipv6Address source{be64(ip, 8), be64(ip, 16)};
        const Ipv6Address destination{be64(ip, 24), be64(ip, 32)};
        const uint32_t swapped = std::rotl(ports, 16);
        const bool reversed = source == destination ? ports > swapped : source > destination;
        const unsigned from = reversed ? 1 : 0;
        out.ipv6[from] = source;
        out.ipv6[from ^ 1] = destination;
        out.key.addresses = secret_(out.ipv6[1][0], out.ipv6[1][1], secret_(out.ipv6[0][0], out.ipv6[0][1]));
        out.key.service = service | FlowKey::ipv6_bit | (reversed ? swapped : ports);
        out.direction = static_cast<uint8_t>(from);
        out.address_fold = fold(source[0] ^ source[1] ^ destination[0] ^ destination[1]);
    }

    // The short path: whole TCP or UDP over IPv4 or IPv6, with at most one VLAN tag.
    [[gnu::always_inline]] bool parse_plain(Bytes frame, uint8_t link, ParsedPacket& out) const {
        if (frame.size() < shortest_plain_frame) return false;
        size_t offset = ethernet_size;
        uint16_t type = be16(frame, 12);
        out.key.context = 0;
        if (type == ETHERTYPE_VLAN) {
            out.key.context = be16(frame, 14) & vlan_mask_ & 0xfff;
            type = be16(frame, 16);
            offset += 4;
        }
        const Bytes ip = frame.subspan(offset);
        const bool ipv4 = type == ETHERTYPE_IP;
        size_t header = 20;
        size_t total = 0;
        uint8_t protocol = 0;
        if (ipv4) [[likely]] {
            if (ip[0] != 0x45 || (be16(ip, 6) & 0x3fff) != 0) return false;
            total = be16(ip, 2);
            protocol = ip[9];
        } else {
            if (type != ETHERTYPE_IPV6 || ip[0] >> 4 != 6) return false;
            header = 40;
            total = header + be16(ip, 4);
            protocol = ip[6];
        }
        if (total > ip.size() || total < header + 8) return false;

        const Bytes segment = ip.subspan(header, total - header);
        const uint32_t ports = be32(segment, 0);
        size_t segment_header = 8;
        if (protocol == IPPROTO_TCP) {
            if (segment.size() < 20) return false;
            segment_header = size_t{segment[12]} >> 4 << 2;
            if (segment_header < 20 || segment_header > segment.size()) return false;
            out.tcp_flags = segment[13];
        } else {
            if (protocol != IPPROTO_UDP || be16(segment, 4) != segment.size() || maybe_special(ports))
                return false;
            out.tcp_flags = 0;
        }

        const uint64_t service = uint64_t{protocol} << FlowKey::protocol_shift | uint64_t{link}
                                                                                     << FlowKey::link_shift;
        if (ipv4) [[likely]] {
            set_ipv4_key(ip, ports, service, out);
        } else {
            set_ipv6_key(ip, ports, service, out);
        }
        out.ip_offset = static_cast<uint16_t>(offset);
        out.transport_offset = static_cast<uint16_t>(offset + header);
        out.payload_offset = static_cast<uint16_t>(offset + header + segment_header);
        out.payload_length = static_cast<uint16_t>(segment.size() - segment_header);
        out.traits = 0;
        return true;
    }

    bool maybe_special(uint32_t ports) const {
        return special_ports_[ports % special_ports_.size()] ||
               special_ports_[(ports >> 16) % special_ports_.size()];
    }

    KeyedHash secret_;
    uint64_t vlan_mask_;
    std::bitset<2048> special_ports_;  // tunnels and BFD; a false hit only costs the long path
    TunnelSettings tunnels_;
};

}  // namespace idslb
