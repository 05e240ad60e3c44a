#pragma once

#include <net/ethernet.h>

#include <bit>
#include <optional>
#include <string>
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
    uint32_t unwrap = 0;  // a bit for each Layer

    bool unwraps(Layer layer) const { return (unwrap & bit_of(layer)) != 0; }

    static constexpr unsigned max_depth = 16;
    bool operator==(const TunnelSettings&) const = default;
};

// A tunnel that is known by its UDP port. The config, the doctor and queries all go by this list.
struct UdpTunnel {
    std::string_view name;  // as under "decoder" in suricata.yaml
    std::vector<uint16_t> TunnelSettings::* ports;

    std::string setting() const { return std::string(name) + "_ports"; }
};
inline constexpr auto udp_tunnels = std::to_array<UdpTunnel>({{"vxlan", &TunnelSettings::vxlan_ports},
                                                              {"geneve", &TunnelSettings::geneve_ports},
                                                              {"teredo", &TunnelSettings::teredo_ports}});

// Finds a frame's innermost flow. It descends where Suricata does, or is shown the inner packet, and stops
// where Suricata does: a difference either way would let a sender split a flow between workers.
class Parser {
public:
    Parser(TunnelSettings tunnels, uint64_t secret, bool track_vlans);

    [[gnu::always_inline]] void parse(Bytes frame, uint8_t link, ParsedPacket& out) const {
        if (!parse_plain(frame, link, out)) [[unlikely]]
            parse_unusual(frame, link, out);
    }

    // `stitched`: the frame is a first fragment with the data of the next ones appended.
    void parse_layers(Bytes frame, uint8_t link, ParsedPacket& out, bool stitched) const;

    // The layer that is `depth` tunnels deep, as filters see it: with its VLAN ids, and as itself
    // even if it is an ICMP error.
    void parse_outer(Bytes frame, uint8_t link, uint8_t depth, ParsedPacket& out) const;

    const TunnelSettings& tunnels() const { return tunnels_; }
    bool tracks_vlans() const { return vlan_mask_ != 0; }
    void track_vlans(bool track) { vlan_mask_ = track ? ~0ULL : 0; }
    const KeyedHash& secret() const { return secret_; }

private:
    friend class LayerWalk;

    static constexpr size_t ethernet_size = 14;
    static constexpr size_t special_slots = 2048;
    static constexpr size_t shortest_plain_frame = ethernet_size + 20 + 8;

    static uint16_t fold(uint64_t bits) {
        bits ^= bits >> 32;
        return static_cast<uint16_t>(bits ^ (bits >> 16));
    }

    // `ports` is source << 16 | destination; `service` has the rest of FlowKey::service.
    static void set_ipv4_key(Bytes ip, uint32_t ports, uint64_t service, ParsedPacket& out) {
        const uint64_t forward = be64(ip, 12);
        const uint64_t backward = std::rotl(forward, 32);
        // No branch on the direction, which is a coin toss.
        bool reversed = forward > backward;
        if (forward == backward) [[unlikely]]
            reversed = ports > std::rotl(ports, 16);
        out.key.addresses = std::min(forward, backward);
        out.key.service = service | std::rotl(ports, 16 * reversed);
        out.direction = reversed;
        out.address_fold = fold(forward);
    }

    [[gnu::always_inline]] void set_ipv6_key(Bytes ip, uint32_t ports, uint64_t service,
                                             ParsedPacket& out) const {
        const Ipv6Address source{be64(ip, 8), be64(ip, 16)};
        const Ipv6Address destination{be64(ip, 24), be64(ip, 32)};
        const uint32_t swapped = std::rotl(ports, 16);
        const auto whole = [](const Ipv6Address& address) {
            return __uint128_t{address[0]} << 64 | address[1];
        };
        bool reversed = whole(source) > whole(destination);
        if (whole(source) == whole(destination)) [[unlikely]]
            reversed = ports > swapped;
        const unsigned from = reversed ? 1 : 0;
        out.ipv6[from] = source;
        out.ipv6[from ^ 1] = destination;
        out.key.addresses = secret_(out.ipv6[1][0], out.ipv6[1][1], secret_(out.ipv6[0][0], out.ipv6[0][1]));
        out.key.service = service | FlowKey::ipv6_bit | std::rotl(ports, 16 * reversed);
        out.direction = static_cast<uint8_t>(from);
        out.address_fold = fold(source[0] ^ source[1] ^ destination[0] ^ destination[1]);
    }

    // The short path: whole TCP or UDP over IPv4 or IPv6, with at most one VLAN tag.
    [[gnu::always_inline]] bool parse_plain(Bytes frame, uint8_t link, ParsedPacket& out) const {
        if (frame.size() < shortest_plain_frame) [[unlikely]]
            return false;
        const uint64_t service = uint64_t{link} << FlowKey::link_shift;
        if (be16(frame, 12) != ETHERTYPE_VLAN) [[likely]] {
            out.key.context = 0;
            return parse_plain_ip<ethernet_size>(frame, be16(frame, 12), service, out);
        }
        out.key.context = be16(frame, 14) & vlan_mask_ & 0xfff;
        return parse_plain_ip<ethernet_size + 4>(frame, be16(frame, 16), service, out);
    }

    // Offsets are constants here, which halves the instructions.
    template <size_t offset>
    [[gnu::always_inline]] bool parse_plain_ip(Bytes frame, uint16_t type, uint64_t service,
                                               ParsedPacket& out) const {
        const Bytes ip = frame.subspan(offset);
        if (type == ETHERTYPE_IP) [[likely]] {
            if (ip[0] != 0x45 || (be16(ip, 6) & 0x3fff) != 0) [[unlikely]]
                return false;
            const uint64_t protocol = ip[9];
            if (!parse_plain_segment<offset, 20>(ip, be16(ip, 2), protocol, out)) [[unlikely]]
                return false;
            set_ipv4_key(ip, be32(ip, 20), service | protocol << FlowKey::protocol_shift, out);
            return true;
        }
        if (type != ETHERTYPE_IPV6 || ip[0] >> 4 != 6) return false;
        const uint64_t protocol = ip[6];
        if (!parse_plain_segment<offset, 40>(ip, size_t{40} + be16(ip, 4), protocol, out)) return false;
        set_ipv6_key(ip, be32(ip, 40), service | protocol << FlowKey::protocol_shift, out);
        return true;
    }

    template <size_t offset, size_t ip_header>
    [[gnu::always_inline]] bool parse_plain_segment(Bytes ip, size_t total, uint64_t protocol,
                                                    ParsedPacket& out) const {
        if (total > ip.size() || total < ip_header + 8) [[unlikely]]
            return false;
        const Bytes segment = ip.subspan(ip_header, total - ip_header);
        const auto accept = [&](size_t header, uint8_t tcp_flags) {
            out.ip_offset = offset;
            out.transport_offset = offset + ip_header;
            out.payload_offset = static_cast<uint16_t>(offset + ip_header + header);
            out.payload_length = static_cast<uint16_t>(segment.size() - header);
            out.tcp_flags = tcp_flags;
            out.traits = 0;
            return true;
        };
        if (protocol == IPPROTO_TCP) {
            if (segment.size() < 20) [[unlikely]]
                return false;
            const size_t header = size_t{segment[12]} >> 4 << 2;
            if (header < 20 || header > segment.size()) [[unlikely]]
                return false;
            return accept(header, segment[13]);
        }
        if (protocol != IPPROTO_UDP || be16(segment, 4) != segment.size() ||
            is_special_[special_index(be16(segment, 0))] || is_special_[special_index(be16(segment, 2))])
            [[unlikely]]
            return false;
        return accept(8, 0);
    }

    void parse_unusual(Bytes frame, uint8_t link, ParsedPacket& out) const;
    bool parse_common_tunnel(Bytes frame, uint8_t link, ParsedPacket& out) const;
    // Each returns the size of the tunnel's header, or 0 if the packet is not for the short path.
    size_t parse_in_vxlan(Bytes payload, uint64_t service, ParsedPacket& out) const;
    size_t parse_in_gtp(Bytes payload, uint64_t service, ParsedPacket& out) const;
    // Without the outer ports: they differ between the two directions.
    uint64_t digest_of_tunnel(uint64_t addresses, Layer layer, uint32_t id, uint64_t outer_tunnels) const {
        return secret_(addresses, uint64_t{id} << 8 | static_cast<uint8_t>(layer), outer_tunnels);
    }
    uint64_t context_in(uint64_t tunnels, uint64_t vlans) const {
        return (secret_(tunnels, vlans) & ~FlowKey::tunnel_vlans_mask) |
               (vlans == 0 ? 0 : secret_(vlans, 0) & FlowKey::tunnel_vlans_mask);
    }

    static size_t special_index(uint16_t port) { return port % special_slots; }

    KeyedHash secret_;
    uint64_t vlan_mask_;
    std::array<bool, special_slots> is_special_{};  // tunnels and BFD; a false hit only costs time
    TunnelSettings tunnels_;
    std::optional<uint16_t> vxlan_port_;  // the first, if it is no other protocol's too
    std::optional<uint16_t> gtp_port_;    // the same, if GTP-U is unwrapped
};

}  // namespace idslb
