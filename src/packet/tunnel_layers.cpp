// Headers that carry a packet with a flow of its own.
#include <algorithm>

#include "packet/layer_walk.hpp"

namespace idslb {
namespace {

constexpr uint16_t type_gre_ppp = 0x880b;
constexpr size_t not_teredo = SIZE_MAX;

bool contains(const std::vector<uint16_t>& ports, uint16_t port) {
    return std::ranges::find(ports, port) != ports.end();
}

}  // namespace

LayerWalk::Next LayerWalk::enter_tunnel(Layer layer, size_t header, uint32_t id, Next next) {
    if (last_depth_ == depth_ || lacks(header)) return Next::stop;
    saw(layer);
    if (depth_ == parser_.tunnels_.depth) return fail(Defect::too_deep);
    skip(header);
    ++depth_;
    tunnels_ = parser_.digest_of_tunnel(out_.key.addresses, layer, id, tunnels_);
    vlans_ = 0;  // as in Suricata, an inner flow does not inherit VLAN ids
    vlan_count_ = 0;
    has_left_mirror_ = layer == Layer::erspan || layer == Layer::erspan3 || layer == Layer::tzsp;
    return next;
}

// Suricata reassembles the fragments of a tunnel, and cannot then be shown what is inside. They still belong
// to the inner flow, so that they cannot escape a block.
LayerWalk::Next LayerWalk::unwrap(Layer layer, const wrappers::Header& header) {
    using wrappers::Header;
    if (header.kind == Header::other) return Next::stop;
    if (!parser_.tunnels_.unwraps(layer)) {
        if (header.kind != Header::malformed) out_.details.left_on = layer;
        return Next::stop;
    }
    if (in_fragment() || header.kind == Header::fragment) {
        out_.details.left_on = layer;
    } else if (header.kind == Header::malformed) {
        fail(Defect::bad_header);
    }
    if (header.kind != Header::carries) return Next::stop;
    has_unwrapped_ = !in_fragment();
    type_ = header.type;
    const Next next = header.type == ETH_P_TEB ? Next::ethernet : Next::ethertype;
    if (layer != Layer::e_tag && layer != Layer::pseudowire && layer != Layer::gre_in_udp)
        return enter_tunnel(layer, header.size, header.id, next);
    saw(layer);
    skip(header.size);
    return layer == Layer::gre_in_udp ? gre(true) : next;
}

LayerWalk::Next LayerWalk::udp_wrapper(uint16_t source, uint16_t destination) {
    switch (destination) {
        case wrappers::gtp_u_port: return unwrap(Layer::gtp_u, wrappers::gtp_u(rest_));
        case wrappers::tzsp_port: return unwrap(Layer::tzsp, wrappers::tzsp(rest_));
        case wrappers::l2tp_port: return unwrap(Layer::l2tp, wrappers::l2tp_over_udp(rest_));
        case wrappers::capwap_data_port: return unwrap(Layer::capwap, wrappers::capwap(rest_));
        case wrappers::gre_port: return unwrap(Layer::gre_in_udp, wrappers::gre_in_udp(rest_));
        default: break;
    }
    // These two answer from their port to a client's. Any sender can choose a source port, so that alone must
    // not hide a datagram from Suricata.
    const bool is_l2tp = source == wrappers::l2tp_port;
    if ((!is_l2tp && source != wrappers::capwap_data_port) || destination < IPPORT_RESERVED)
        return Next::stop;
    const wrappers::Header header = is_l2tp ? wrappers::l2tp_over_udp(rest_) : wrappers::capwap(rest_);
    const bool hides_nothing = in_fragment() || header.kind == wrappers::Header::fragment;
    if (!hides_nothing && !wrappers::carries_ip_or_arp(header, rest_)) return Next::stop;
    return unwrap(is_l2tp ? Layer::l2tp : Layer::capwap, header);
}

// What fails these tests is plain UDP that happens to use a tunnel's port.
LayerWalk::Next LayerWalk::udp_tunnel(uint16_t source, uint16_t destination) {
    const TunnelSettings& settings = parser_.tunnels_;
    const bool teredo =
        contains(settings.teredo_ports, source) || contains(settings.teredo_ports, destination);
    const bool geneve =
        contains(settings.geneve_ports, source) || contains(settings.geneve_ports, destination);
    const bool vxlan = contains(settings.vxlan_ports, destination);
    if (!teredo && !geneve && !vxlan) return udp_wrapper(source, destination);
    constexpr size_t enough_to_tell = 48;
    if (in_fragment() && lacks(enough_to_tell)) return Next::stop;

    if (teredo && teredo_header() != not_teredo)
        return enter_tunnel(Layer::teredo, teredo_header(), 0, Next::ipv6);
    if (geneve && rest_.size() >= 8) {
        const size_t header = 8 + size_t{rest_[0] & 0x3fU} * 4;
        if (in_fragment() && lacks(header)) return Next::stop;
        if (is_geneve()) {
            const uint16_t type = be16(rest_, 2);
            const Next next = type == ETH_P_TEB    ? Next::ethernet
                              : type == ETH_P_IP   ? Next::ipv4
                              : type == ETH_P_IPV6 ? Next::ipv6
                                                   : Next::stop;
            return enter_tunnel(Layer::geneve, header, be32(rest_, 4) >> 8, next);
        }
    }
    if (vxlan && rest_.size() >= 8 + Parser::ethernet_size && (rest_[0] & 0x08) != 0) {
        // Suricata will not look inside this one, but it belongs with its neighbours in the tunnel.
        if (rest_[7] != 0) fail(Defect::bad_header);
        return enter_tunnel(Layer::vxlan, 8, be32(rest_, 4) >> 8, Next::ethernet);
    }
    return udp_wrapper(source, destination);
}

bool LayerWalk::is_geneve() const {
    const size_t header = 8 + size_t{rest_[0] & 0x3fU} * 4;
    if (rest_.size() < header || rest_[0] >> 6 != 0 || (rest_[1] & 0x3f) != 0 || rest_[7] != 0) return false;
    size_t option = 8;
    while (option < header) option += 4 + size_t{rest_[option + 3] & 0x1fU} * 4;
    return option == header;
}

size_t LayerWalk::teredo_header() const {
    if (rest_.size() < 40) return not_teredo;
    const size_t origin_indication = be16(rest_, 0) == 0 ? 8 : 0;
    const Bytes ip = rest_.subspan(origin_indication);
    if (ip.size() < 40 || ip[0] >> 4 != 6 || ip[7] == 0) return not_teredo;
    const size_t total = size_t{40} + be16(ip, 4);
    return total == ip.size() || (in_fragment() && total > ip.size()) ? origin_indication : not_teredo;
}

LayerWalk::Next LayerWalk::gre(bool is_in_udp) {
    constexpr uint16_t checksum = 0x8000, routing = 0x4000, key = 0x2000, sequence = 0x1000,
                       acknowledges = 0x80, reserved = 0x0778, version = 0x0007;
    if (lacks(4)) return Next::stop;
    const uint16_t flags = be16(rest_, 0);
    const uint16_t type = be16(rest_, 2);
    const bool pptp = (flags & version) == 1;
    // Suricata stops at a reserved bit, but receivers ignore those (RFC 2784, 2.3). So they hide nothing in a
    // header that we take off for Suricata.
    const bool is_taken_off =
        is_in_udp || (type == ETH_P_ERSPAN2 && parser_.tunnels_.unwraps(Layer::erspan3));
    const uint16_t must_be_zero = is_taken_off ? version : version | reserved;
    const bool valid = pptp ? (flags & 0xef78) == key && type == type_gre_ppp : (flags & must_be_zero) == 0;
    if (!valid) return fail(Defect::bad_header);

    const size_t key_offset = (flags & (checksum | routing)) != 0 ? 8 : 4;
    size_t header = key_offset + ((flags & key) != 0 ? 4 : 0) + ((flags & sequence) != 0 ? 4 : 0) +
                    (pptp && (flags & acknowledges) != 0 ? 4 : 0);
    for (bool routes = (flags & routing) != 0; routes;) {
        if (lacks(header + 4)) return Next::stop;
        routes = be16(rest_, header) != 0 || rest_[header + 3] != 0;
        header += size_t{4} + rest_[header + 3];
    }
    if (lacks(header)) return Next::stop;
    // PPTP's key holds a length and a call id, which differ between the two directions.
    const uint32_t id = (flags & key) != 0 && !pptp ? be32(rest_, key_offset) : 0;

    switch (type) {
        case ETH_P_IP:
        case ETH_P_IPV6:
        case ETH_P_8021Q: type_ = type; return enter_tunnel(Layer::gre, header, id, Next::ethertype);
        case ETH_P_TEB: return enter_tunnel(Layer::gre, header, id, Next::ethernet);
        case type_gre_ppp:
            return enter_tunnel(Layer::gre, header, id, header == rest_.size() ? Next::stop : Next::ppp);
        case ETH_P_ERSPAN:
            if (enter_tunnel(Layer::erspan, header, id, Next::ethernet) == Next::stop) return Next::stop;
            return (flags & sequence) != 0 ? erspan() : Next::ethernet;  // type I has no header
        case ETH_P_ERSPAN2: skip(header); return unwrap(Layer::erspan3, wrappers::erspan3(rest_));
        default: return Next::stop;
    }
}

LayerWalk::Next LayerWalk::erspan() {
    if (lacks(8)) return Next::stop;
    if (rest_[0] >> 4 != 1) return fail(Defect::bad_header);
    if (const uint16_t id = be16(rest_, 0) & 0xfff; id != 0) add_vlan(id);
    tunnels_ = parser_.secret_(tunnels_, be16(rest_, 2) & 0x3ff);  // the session id
    skip(8);
    return Next::ethernet;
}

}  // namespace idslb
