#include "packet/parser.hpp"

#include <algorithm>

#include "packet/layer_walk.hpp"

namespace idslb {

Parser::Parser(TunnelSettings tunnels, uint64_t secret, bool track_vlans)
    : secret_(secret), vlan_mask_(track_vlans ? ~0ULL : 0), tunnels_(std::move(tunnels)) {
    const auto mark = [this](std::span<const uint16_t> ports) {
        for (const uint16_t port : ports) is_special_[special_index(port)] = true;
        special_ports_.insert(special_ports_.end(), ports.begin(), ports.end());
    };
    for (const UdpTunnel& tunnel : udp_tunnels) mark(tunnels_.*tunnel.ports);
    mark(LayerWalk::bfd_ports);
    const std::vector<uint16_t>& vxlan = tunnels_.vxlan_ports;
    if (tunnels_.depth != 0 && !vxlan.empty() && std::ranges::count(special_ports_, vxlan.front()) == 1)
        vxlan_port_ = vxlan.front();
}

// A short path for what can be all of a link's traffic: a plain untagged frame in VXLAN over plain IPv4.
[[gnu::always_inline]] inline bool Parser::parse_vxlan(Bytes frame, uint8_t link, ParsedPacket& out) const {
    constexpr size_t headers = 20 + 8 + 8;
    if (frame.size() < ethernet_size + 4 + headers + shortest_plain_frame) return false;
    const bool tagged = be16(frame, 12) == ETHERTYPE_VLAN;
    const size_t outer = ethernet_size + (tagged ? 4 : 0);
    const Bytes ip = frame.subspan(outer);
    const size_t total = be16(ip, 2);
    if (be16(frame, outer - 2) != ETHERTYPE_IP || ip[0] != 0x45 || (be16(ip, 6) & 0x3fff) != 0 ||
        ip[9] != IPPROTO_UDP || total > ip.size() || total < headers + shortest_plain_frame ||
        is_special_[special_index(be16(ip, 20))] || be16(ip, 22) != vxlan_port_ ||
        be16(ip, 24) != total - 20 || (ip[28] & 0x08) == 0 || ip[35] != 0)
        return false;
    const uint64_t service = uint64_t{link} << FlowKey::link_shift | uint64_t{1} << FlowKey::depth_shift;
    if (!parse_plain_ip<ethernet_size>(ip.subspan(headers, total - headers), service, out)) return false;

    const uint64_t addresses = be64(ip, 12);
    out.key.context = context_in(
        digest_of_tunnel(std::min(addresses, std::rotl(addresses, 32)), Layer::vxlan, be32(ip, 32) >> 8, 0),
        0);
    for (uint16_t* offset : {&out.ip_offset, &out.transport_offset, &out.payload_offset})
        *offset += outer + headers;
    out.traits = ParsedPacket::detailed;
    out.details = {};
    out.details.layers =
        1U << static_cast<unsigned>(Layer::vxlan) | (tagged ? 1U << static_cast<unsigned>(Layer::vlan) : 0);
    out.details.outer_fold = fold(addresses);
    return true;
}

void Parser::parse_unusual(Bytes frame, uint8_t link, ParsedPacket& out) const {
    if (!parse_vxlan(frame, link, out)) parse_layers(frame, link, out, false);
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

void LayerWalk::run() {
    out_ = {};
    out_.traits = ParsedPacket::detailed;
    for (Next next = Next::ethernet; next != Next::stop;) {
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
