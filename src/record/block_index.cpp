#include "record/block_index.hpp"
#include <algorithm>

namespace idslb {

uint64_t IndexEntry::digest() const {
    const KeyedHash hash(0);
    uint64_t sum = hash(offset, length, hash(first_time, last_time));
    for (size_t i = 0; i < bloom.size(); i += 2) sum += hash(bloom[i], bloom[i + 1], i);
    return sum;
}

void IndexKeys::file(const pcapng::Packet& packet, IndexEntry& entry) {
    entry.first_time = std::min(entry.first_time, packet.time);
    entry.last_time = std::max(entry.last_time, packet.time);
    bool plain = true;
    for_each_layer(packet.frame, [&](const ParsedPacket& layer) {
        plain &= layer.traits == 0;
        if (layer.has(ParsedPacket::not_ip)) return;
        const FlowName name = layer.name();
        const std::array addresses{address(Prefix::host(name, 0)), address(Prefix::host(name, 1))};
        const std::array ports{name.key.port(0), name.key.port(1)};
        for (const uint64_t key :
             {addresses[0], addresses[1], port(ports[0]), port(ports[1]), flow(addresses, ports)})
            entry.add(key);
        if (layer.has(ParsedPacket::fragmented)) entry.add(layer.details.fragments[0].datagram);
    });
    if (!plain) file_as_tcpdump_sees_it(packet.frame, entry);
}

// A filter reads fixed places, however broken the packet, and finds hosts in ARP too.
void IndexKeys::file_as_tcpdump_sees_it(Bytes frame, IndexEntry& entry) const {
    std::array<uint8_t, 80> start{};
    std::copy_n(frame.begin(), std::min(frame.size(), start.size()), start.begin());
    const uint16_t type = be16(start, 12);
    const bool arp = type == ETHERTYPE_ARP || type == ETHERTYPE_REVARP;
    const bool ipv6 = type == ETHERTYPE_IPV6;
    if (!arp && !ipv6 && type != ETHERTYPE_IP) return;

    const auto host = [&](size_t at) {
        return address(ipv6 ? Prefix{{be64(start, at), be64(start, at + 8)}, 128, true}
                            : Prefix{{uint64_t{be32(start, at)} << 32, 0}, 32, false});
    };
    const std::array addresses{host(arp ? 28 : ipv6 ? 22 : 26), host(arp || ipv6 ? 38 : 30)};
    const size_t transport = 14 + (ipv6 ? 40 : (start[14] & 0xfU) * 4);
    const std::array ports{be16(start, transport), be16(start, transport + 2)};
    for (const uint64_t key :
         {addresses[0], addresses[1], port(ports[0]), port(ports[1]), flow(addresses, ports)})
        entry.add(key);
}

std::vector<uint64_t> IndexKeys::of(const FlowPattern& pattern) const {
    std::vector<uint64_t> keys;
    for (const auto& prefix : pattern.addresses) {
        if (prefix && prefix->length == (prefix->ipv6 ? 128 : 32)) keys.push_back(address(*prefix));
    }
    for (const auto& number : pattern.ports) {
        if (number) keys.push_back(port(*number));
    }
    if (keys.size() == 4) keys.push_back(flow({keys[0], keys[1]}, {*pattern.ports[0], *pattern.ports[1]}));
    return keys;
}

}  // namespace idslb
