// Headers between Ethernet and IP.
#include "packet/layer_walk.hpp"

namespace idslb {
namespace {

constexpr uint16_t type_old_qinq = 0x9100;
constexpr uint16_t type_dce = 0x8903;
constexpr uint16_t type_vntag = 0x8926;
constexpr uint16_t type_e_tag = 0x893f;

}  // namespace

LayerWalk::Next LayerWalk::ethernet() {
    if (lacks(Parser::ethernet_size)) return Next::stop;
    type_ = be16(rest_, 12);
    skip(Parser::ethernet_size);
    return Next::ethertype;
}

LayerWalk::Next LayerWalk::ethertype() {
    switch (type_) {
        case ETH_P_IP: return Next::ipv4;
        case ETH_P_IPV6: return Next::ipv6;
        case ETH_P_8021Q:
        case ETH_P_8021AD:
        case type_old_qinq: return vlan();
        case ETH_P_8021AH: return typed_header(Layer::pbb, 18);
        case type_vntag: return typed_header(Layer::vntag, 6);
        case type_e_tag: return unwrap(Layer::e_tag, wrappers::e_tag(rest_));
        case ETH_P_MPLS_UC:
        case ETH_P_MPLS_MC: return mpls();
        case ETH_P_NSH: return nsh();
        case type_dce:
            if (lacks(2)) return Next::stop;
            saw(Layer::dce);
            skip(2);
            return Next::ethernet;
        case ETH_P_PPP_SES:
            if (lacks(6) || be16(rest_, 4) == 0) return Next::stop;
            saw(Layer::pppoe);
            skip(6);
            return Next::ppp;
        default: return Next::stop;
    }
}

// A header that ends in an ethertype.
LayerWalk::Next LayerWalk::typed_header(Layer layer, size_t size) {
    if (lacks(size)) return Next::stop;
    saw(layer);
    type_ = be16(rest_, size - 2);
    skip(size);
    return Next::ethertype;
}

LayerWalk::Next LayerWalk::vlan() {
    if (lacks(4)) return Next::stop;
    add_vlan(be16(rest_, 0) & 0xfff);
    return typed_header(Layer::vlan, 4);
}

void LayerWalk::add_vlan(uint16_t id) {
    if (vlan_count_ == FlowKey::max_vlans) {
        fail(Defect::too_deep);  // Suricata gives up here; we go on, to spread such frames
        return;
    }
    vlans_ |= uint64_t{id} << (vlan_count_++ * FlowKey::vlan_bits);
}

LayerWalk::Next LayerWalk::mpls() {
    constexpr uint32_t bottom_of_stack = 0x100;
    uint32_t entry = 0;
    while ((entry & bottom_of_stack) == 0) {
        if (lacks(4)) return Next::stop;
        entry = be32(rest_, 0);
        skip(4);
    }
    saw(Layer::mpls);
    const uint32_t label = entry >> 12;
    if (label == 0) return Next::ipv4;
    if (label == 2) return Next::ipv6;
    if (label < 15 || lacks(4)) return Next::stop;
    if (const Next next = unwrap(Layer::pseudowire, wrappers::pseudowire(rest_)); next != Next::stop)
        return next;
    switch (rest_[0] >> 4) {
        case 4: return Next::ipv4;
        case 6: return Next::ipv6;
        case 0: skip(4); return Next::ethernet;  // a pseudowire's control word
        default: return Next::stop;
    }
}

LayerWalk::Next LayerWalk::nsh() {
    if (lacks(8)) return Next::stop;
    const size_t size = size_t{rest_[1] & 0x3fU} * 4;
    const uint8_t metadata_type = rest_[2];
    const uint8_t next = rest_[3];
    if (rest_[0] >> 6 != 0 || (metadata_type != 1 && metadata_type != 2)) return Next::stop;
    if (size == 0 || (metadata_type == 1 && size != 24)) return fail(Defect::bad_header);
    if (lacks(size)) return Next::stop;
    saw(Layer::nsh);
    skip(size);
    switch (next) {
        case 1: return Next::ipv4;
        case 2: return Next::ipv6;
        case 3: return Next::ethernet;
        case 5: return mpls();
        default: return Next::stop;
    }
}

LayerWalk::Next LayerWalk::ppp() {
    if (lacks(3)) return Next::stop;
    if (rest_[0] == 0xff) skip(2);  // address and control
    const bool compressed = (rest_[0] & 1) != 0;
    if (!compressed && lacks(2)) return Next::stop;
    const uint16_t protocol = compressed ? rest_[0] : be16(rest_, 0);
    skip(compressed ? 1 : 2);
    if (protocol == 0x21 || protocol == 0x2f) return Next::ipv4;
    return protocol == 0x57 ? Next::ipv6 : Next::stop;
}

// Runs only when no IP was found, so a destination address alone earns nothing.
void LayerWalk::find_link_keepalive() {
    constexpr uint64_t bridge_group = 0x0180c2000000;
    constexpr uint64_t per_vlan_stp = 0x01000ccccccd;
    const uint64_t destination = be64(frame_, 0) >> 16;
    const bool link_local = (destination & ~0xfULL) == bridge_group;
    const bool llc = type_ <= ETH_DATA_LEN && rest_.size() >= 8;
    Keepalive& found = out_.details.keepalive;
    if (type_ == ETH_P_ARP) {
        found = Keepalive::arp;
    } else if (link_local && type_ == ETH_P_SLOW) {
        found = Keepalive::lacp;
    } else if (link_local && type_ == ETH_P_LLDP) {
        found = Keepalive::lldp;
    } else if (llc && ((link_local && be16(rest_, 0) == 0x4242) ||
                       (destination == per_vlan_stp && be64(rest_, 0) == 0xaaaa0300000c010b))) {
        found = Keepalive::stp;
    }
}

}  // namespace idslb
