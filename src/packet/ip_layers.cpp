// IP headers, fragments, and the transports that give a flow its ports.
#include <algorithm>

#include "packet/layer_walk.hpp"

namespace idslb {
namespace {

constexpr uint8_t protocol_l2tp = 115;
constexpr uint8_t protocol_hip = 139;
constexpr uint8_t protocol_shim6 = 140;

bool has_ports(uint8_t protocol) {
    return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP;
}

bool is_ipv6_extension(uint8_t protocol) {
    switch (protocol) {
        case IPPROTO_HOPOPTS:
        case IPPROTO_ROUTING:
        case IPPROTO_FRAGMENT:
        case IPPROTO_DSTOPTS:
        case IPPROTO_AH:
        case IPPROTO_MH:
        case protocol_hip:
        case protocol_shim6: return true;
        default: return false;
    }
}

size_t extension_size(uint8_t protocol, Bytes header) {
    if (protocol == IPPROTO_FRAGMENT) return 8;
    if (protocol == IPPROTO_AH) return std::max<size_t>(12, (size_t{header[1]} + 2) * 4);
    return (size_t{header[1]} + 1) * 8;
}

}  // namespace

void LayerWalk::set_key(uint32_t ports) {
    const uint64_t service = uint64_t{protocol_} << FlowKey::protocol_shift |
                             uint64_t{link_} << FlowKey::link_shift |
                             uint64_t{depth_} << FlowKey::depth_shift;
    if (ip_[0] >> 4 == 4) {
        Parser::set_ipv4_key(ip_, ports, service, out_);
    } else {
        parser_.set_ipv6_key(ip_, ports, service, out_);
    }
    const uint64_t vlans = last_depth_ ? vlans_ : vlans_ & parser_.vlan_mask_;
    out_.key.context = depth_ == 0 ? vlans : parser_.context_in(tunnels_, vlans);
}

// Makes the header at `rest_` the packet's key, and leaves its payload in `rest_`.
bool LayerWalk::take_ip(size_t header, size_t total) {
    ip_ = rest_.first(header);
    set_key(0);
    if (depth_ == 0) out_.details.outer_fold = out_.address_fold;
    out_.ip_offset = offset();
    if (out_.details.wire_ip == 0) out_.details.wire_ip = offset();
    out_.payload_offset = out_.payload_length = 0;
    // Inside a first fragment, lengths speak of bytes that are still to come.
    if (total > rest_.size() && !in_fragment()) fail(Defect::truncated);
    rest_ = rest_.subspan(header, std::min(total, rest_.size()) - header);
    if (out_.details.defect == Defect::truncated) return false;
    show_inner();
    return true;
}

LayerWalk::Next LayerWalk::ipv4() {
    if (lacks(20)) return Next::stop;
    const size_t header = size_t{rest_[0] & 0xfU} * 4;
    const size_t total = be16(rest_, 2);
    if (rest_[0] >> 4 != 4 || header < 20 || total < header) return fail(Defect::bad_header);
    if (lacks(header)) return Next::stop;
    protocol_ = rest_[9];
    if (!take_ip(header, total)) return Next::stop;
    const uint16_t field = be16(ip_, 6);
    if ((field & 0x3fff) == 0) return Next::transport;
    return fragment(be16(ip_, 4), static_cast<uint16_t>(field << 3), (field & 0x2000) != 0);
}

LayerWalk::Next LayerWalk::ipv6() {
    if (lacks(40)) return Next::stop;
    if (rest_[0] >> 4 != 6) return fail(Defect::bad_header);
    protocol_ = rest_[6];
    if (!take_ip(40, size_t{40} + be16(rest_, 4))) return Next::stop;
    return ipv6_extensions();
}

LayerWalk::Next LayerWalk::ipv6_extensions() {
    while (is_ipv6_extension(protocol_)) {
        if (lacks(8) || lacks(extension_size(protocol_, rest_))) return Next::stop;
        const Bytes header = rest_;
        const bool is_fragment = protocol_ == IPPROTO_FRAGMENT && (be16(header, 2) & 0xfff9) != 0;
        if (!is_fragment) saw(Layer::ipv6_extension);
        skip(extension_size(protocol_, header));
        protocol_ = header[0];
        if (is_fragment &&
            fragment(be32(header, 4), be16(header, 2) & 0xfff8, (header[3] & 1) != 0) == Next::stop) {
            return Next::stop;
        }
    }
    return Next::transport;
}

LayerWalk::Next LayerWalk::fragment(uint32_t id, uint16_t data_position, bool more) {
    ParsedPacket::Details& details = out_.details;
    if (details.fragment_count == details.fragments.size()) return fail(Defect::too_deep);
    // Suricata reassembles by VLAN ids whatever it tracks flows by, and ignores links and tunnels.
    const uint64_t protocol = out_.key.is_ipv6() ? 256 : protocol_;
    details.fragments[details.fragment_count] = {
        .datagram =
            parser_.secret_(out_.key.addresses, protocol << 33 | uint64_t{id} << 1 | out_.direction, vlans_),
        .address_fold = out_.address_fold,
        .offset = data_position,
        .length = static_cast<uint16_t>(rest_.size()),
        .data_offset = offset(),
        .more = more};
    if (stitched_ && details.fragment_count == 0) rest_ = frame_.subspan(offset());
    ++details.fragment_count;
    out_.traits |= ParsedPacket::fragmented;
    return data_position == 0 ? Next::transport : Next::stop;
}

LayerWalk::Next LayerWalk::transport() {
    out_.transport_offset = offset();
    set_key(has_ports(protocol_) && rest_.size() >= 4 ? be32(rest_, 0) : 0);
    switch (protocol_) {
        case IPPROTO_TCP: return tcp();
        case IPPROTO_UDP: return udp();
        case IPPROTO_SCTP: lacks(12); return Next::stop;
        case IPPROTO_ICMP:
        case IPPROTO_ICMPV6: return icmp_error();
        case IPPROTO_IPIP: return enter_tunnel(Layer::ip_in_ip, 0, 0, Next::ipv4);
        case IPPROTO_IPV6: return enter_tunnel(Layer::ip_in_ip, 0, 0, Next::ipv6);
        case IPPROTO_GRE: return gre();
        case protocol_l2tp: return unwrap(Layer::l2tp, wrappers::l2tp_over_ip(rest_));
        default: return Next::stop;
    }
}

LayerWalk::Next LayerWalk::tcp() {
    if (lacks(20)) return Next::stop;
    const size_t header = size_t{rest_[12]} >> 4 << 2;
    if (header < 20) return fail(Defect::bad_header);
    if (lacks(header)) return Next::stop;
    out_.tcp_flags = rest_[13];
    skip(header);
    out_.payload_offset = offset();
    out_.payload_length = static_cast<uint16_t>(rest_.size());
    return Next::stop;
}

LayerWalk::Next LayerWalk::udp() {
    if (lacks(8)) return Next::stop;
    const uint16_t source = be16(rest_, 0);
    const uint16_t destination = be16(rest_, 2);
    const size_t length = be16(rest_, 4);
    if (length < 8) return fail(Defect::bad_header);
    if (!in_fragment() && lacks(length)) return Next::stop;
    rest_ = rest_.subspan(8, std::min(length, rest_.size()) - 8);
    out_.payload_offset = offset();
    out_.payload_length = static_cast<uint16_t>(rest_.size());

    // BFD is short, and but for multihop (4784) it comes from a neighbour, as its TTL proves.
    const uint8_t ttl = ip_[out_.key.is_ipv6() ? 7 : 8];
    const bool control = rest_.size() >= 24 && rest_[0] >> 5 == 1 && rest_[3] == rest_.size();
    if (depth_ == 0 && !in_fragment() && rest_.size() <= 64 &&
        std::ranges::count(bfd_ports, destination) != 0 &&
        (destination == 3785 ? ttl >= 254 : control && (ttl == 255 || destination == 4784))) {
        out_.details.keepalive = Keepalive::bfd;
    }
    return udp_tunnel(source, destination);
}

// An error takes the key of the packet that it quotes. An unreadable quote leaves the key as it is.
LayerWalk::Next LayerWalk::icmp_error() {
    const bool ipv6 = out_.key.is_ipv6();
    if (last_depth_ || ipv6 != (protocol_ == IPPROTO_ICMPV6) || lacks(4)) return Next::stop;
    const uint8_t type = rest_[0];
    if (ipv6 ? type < 1 || type > 4 : (type < 3 || type > 5) && type != 11 && type != 12) return Next::stop;
    const size_t smallest = 8 + (ipv6 ? 40 : 20);
    if (in_fragment() && lacks(smallest + 8)) return Next::stop;
    if (rest_.size() < smallest || rest_[8] >> 4 != (ipv6 ? 6 : 4)) return Next::stop;

    const Bytes quoted = rest_.subspan(8);
    size_t header = ipv6 ? 40 : size_t{quoted[0] & 0xfU} * 4;
    if (header < 20) return Next::stop;
    protocol_ = quoted[ipv6 ? 6 : 9];
    bool starts_datagram = ipv6 || (be16(quoted, 6) & 0x1fff) == 0;
    while (ipv6 && starts_datagram && is_ipv6_extension(protocol_) && header + 8 <= quoted.size()) {
        const Bytes extension = quoted.subspan(header);
        starts_datagram = protocol_ != IPPROTO_FRAGMENT || (be16(extension, 2) & 0xfff8) == 0;
        header += extension_size(protocol_, extension);
        protocol_ = extension[0];
    }
    ip_ = quoted;
    set_key(starts_datagram && has_ports(protocol_) && header + 4 <= quoted.size() ? be32(quoted, header)
                                                                                   : 0);
    out_.traits |= ParsedPacket::related;
    return Next::stop;
}

}  // namespace idslb
