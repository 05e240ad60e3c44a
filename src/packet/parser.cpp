#include "packet/parser.hpp"

#include <algorithm>
#include <utility>

#include "packet/layer_walk.hpp"

namespace idslb {

Parser::Parser(TunnelSettings tunnels, uint64_t secret, bool track_vlans)
    : secret_(secret), vlan_mask_(track_vlans ? ~0ULL : 0), tunnels_(std::move(tunnels)) {
    std::vector<uint16_t> special_ports;
    const auto mark = [&](std::span<const uint16_t> ports) {
        for (const uint16_t port : ports) is_special_[special_index(port)] = true;
        special_ports.insert(special_ports.end(), ports.begin(), ports.end());
    };
    for (const UdpTunnel& tunnel : udp_tunnels) mark(tunnels_.*tunnel.ports);
    mark(LayerWalk::bfd_ports);
    mark(wrappers::udp_ports);
    const auto has_short_path = [&](uint16_t port) {
        return tunnels_.depth != 0 && std::ranges::count(special_ports, port) == 1;
    };
    if (!tunnels_.vxlan_ports.empty() && has_short_path(tunnels_.vxlan_ports.front()))
        vxlan_port_ = tunnels_.vxlan_ports.front();
    if (tunnels_.unwraps(Layer::gtp_u) && has_short_path(wrappers::gtp_u_port))
        gtp_port_ = wrappers::gtp_u_port;
}

[[gnu::always_inline]] inline size_t Parser::parse_in_vxlan(Bytes payload, uint64_t service,
                                                            ParsedPacket& out) const {
    constexpr size_t header = 8;
    const Bytes inner = payload.subspan(header);
    const bool is_plain = inner.size() >= shortest_plain_frame && (payload[0] & 0x08) != 0 &&
                          payload[7] == 0 &&
                          parse_plain_ip<ethernet_size>(inner, be16(inner, 12), service, out);
    return is_plain ? header : 0;
}

// With no options, with a sequence number, or with the one short extension header that 5G adds.
[[gnu::always_inline]] inline size_t Parser::parse_in_gtp(Bytes payload, uint64_t service,
                                                          ParsedPacket& out) const {
    const bool extended = (payload[0] & 4) != 0 && payload[11] != 0;
    const size_t header = extended ? 16 : (payload[0] & 7) != 0 ? 12 : 8;
    if ((be16(payload, 0) & 0xf0ff) != 0x30ff || payload.size() < header + 20 + 8 ||
        (extended && (payload[12] != 1 || payload[15] != 0)))
        return 0;
    const Bytes inner = payload.subspan(header);
    return parse_plain_ip<0>(inner, inner[0] >> 4 == 4 ? ETHERTYPE_IP : ETHERTYPE_IPV6, service, out) ? header
                                                                                                      : 0;
}

// A short path for what can be all of a link's traffic: a plain untagged packet in VXLAN or GTP-U, over
// plain IPv4.
[[gnu::always_inline]] inline bool Parser::parse_common_tunnel(Bytes frame, uint8_t link,
                                                               ParsedPacket& out) const {
    constexpr size_t headers = 20 + 8;
    constexpr size_t shortest = headers + 8 + 20 + 8;
    if (frame.size() < ethernet_size + shortest) return false;
    const bool tagged = be16(frame, 12) == ETHERTYPE_VLAN;
    const size_t outer = ethernet_size + (tagged ? 4 : 0);
    const Bytes ip = frame.subspan(outer);
    const size_t total = be16(ip, 2);
    const bool is_gtp = be16(ip, 22) == gtp_port_;
    if (be16(frame, outer - 2) != ETHERTYPE_IP || ip[0] != 0x45 || (be16(ip, 6) & 0x3fff) != 0 ||
        ip[9] != IPPROTO_UDP || total > ip.size() || total < shortest || be16(ip, 24) != total - 20 ||
        (!is_gtp && be16(ip, 22) != vxlan_port_) ||
        (is_special_[special_index(be16(ip, 20))] && be16(ip, 20) != be16(ip, 22)))
        return false;
    const Bytes payload = ip.subspan(headers, total - headers);
    const uint64_t service = uint64_t{link} << FlowKey::link_shift | uint64_t{1} << FlowKey::depth_shift;
    const size_t header =
        is_gtp ? parse_in_gtp(payload, service, out) : parse_in_vxlan(payload, service, out);
    if (header == 0) return false;

    const Layer layer = is_gtp ? Layer::gtp_u : Layer::vxlan;
    const uint64_t addresses = be64(ip, 12);
    out.key.context = context_in(digest_of_tunnel(std::min(addresses, std::rotl(addresses, 32)), layer,
                                                  is_gtp ? 0 : be32(payload, 4) >> 8, 0),
                                 0);
    for (uint16_t* offset : {&out.ip_offset, &out.transport_offset, &out.payload_offset})
        *offset += outer + headers + header;
    out.traits = is_gtp ? ParsedPacket::ordinary : uint8_t{ParsedPacket::detailed};
    out.details = {};
    out.details.layers = bit_of(layer) | (tagged ? bit_of(Layer::vlan) : 0);
    out.details.outer_fold = fold(addresses);
    out.details.wire_ip = static_cast<uint16_t>(outer);
    if (is_gtp)
        out.details.inner = {out.ip_offset, static_cast<uint16_t>(payload.size() - header),
                             out.key.is_ipv6() ? uint16_t{ETHERTYPE_IPV6} : uint16_t{ETHERTYPE_IP}, 1};
    return true;
}

void Parser::parse_unusual(Bytes frame, uint8_t link, ParsedPacket& out) const {
    if (!parse_common_tunnel(frame, link, out)) parse_layers(frame, link, out, false);
}

void Parser::parse_layers(Bytes frame, uint8_t link, ParsedPacket& out, bool stitched) const {
    LayerWalk(*this, frame, link, out, stitched).run();
}

void Parser::parse_outer(Bytes frame, uint8_t link, uint8_t depth, ParsedPacket& out) const {
    if (depth == 0 && tracks_vlans() && parse_plain(frame, link, out)) return;
    LayerWalk walk(*this, frame, link, out, false);
    walk.stop_at(depth);
    walk.run();
}

void LayerWalk::note_start(Next next) {
    const uint16_t type = next == Next::ethernet ? ETH_P_TEB
                          : next == Next::ipv4   ? ETH_P_IP
                          : next == Next::ipv6   ? ETH_P_IPV6
                                                 : type_;
    const InnerPacket here{offset(), static_cast<uint16_t>(std::min<size_t>(rest_.size(), UINT16_MAX)), type,
                           depth_};
    if (has_unwrapped_ || depth_ != starts_.network.depth) starts_.tunnelled = here;
    if (next == Next::ethernet) starts_.addresses = here.offset;
    starts_.network = here;
    if (std::exchange(has_left_mirror_, false)) {
        out_.details.wire_frame = here.offset;
        out_.details.wire_ip = 0;
    }
    if (!std::exchange(has_unwrapped_, false)) return;
    inner_ = here;
    if (last_depth_) return;
    vlans_ = 0;  // Suricata will not see those
    vlan_count_ = 0;
}

// Not before the inner packet has proved readable: a broken one is inspected with all its headers.
void LayerWalk::show_inner() {
    if (inner_.length == 0) return;
    out_.details.inner = inner_;
    out_.traits |= ParsedPacket::unwrapped;
}

void LayerWalk::run() {
    out_ = {};
    out_.traits = ParsedPacket::detailed;
    for (Next next = Next::ethernet; next != Next::stop;) {
        if (next != Next::transport && next != Next::ppp && !in_fragment()) note_start(next);
        switch (next) {
            case Next::ethernet: next = ethernet(); break;
            case Next::ethertype: next = ethertype(); break;
            case Next::ppp: next = ppp(); break;
            case Next::ipv4: next = ipv4(); break;
            case Next::ipv6: next = ipv6(); break;
            case Next::transport: next = transport(); break;
            case Next::stop: break;
        }
    }
    if (out_.details.defect == Defect::none) show_inner();
    if (ip_.empty()) {
        out_.traits |= ParsedPacket::not_ip | ParsedPacket::related;
        out_.key.service = uint64_t{link_} << FlowKey::link_shift;
        if (last_depth_) out_.key.context = vlans_;
        if (frame_.size() >= Parser::ethernet_size) {
            out_.key.addresses =
                (be64(frame_, 0) >> 16) + (be64(frame_, 6) >> 16);  // both MACs, either way round
            find_link_keepalive();
        }
    }
    if (out_.details.defect != Defect::none || out_.key.depth() != depth_)
        out_.traits |= ParsedPacket::related;
}

}  // namespace idslb
