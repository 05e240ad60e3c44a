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
