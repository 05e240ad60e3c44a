#pragma once

#include <netinet/in.h>
#include <rte_ether.h>

#include <vector>

#include "packet/bytes.hpp"

// A frame as a NIC's parser sees it: outer headers only. Independent of the product's parser.
struct Headers {
    explicit Headers(idslb::Bytes frame) {
        using idslb::be16;
        size_t at = 12;
        destination = frame.first(std::min<size_t>(frame.size(), 6));
        for (; at + 6 <= frame.size() &&
               (be16(frame, at) == RTE_ETHER_TYPE_VLAN || be16(frame, at) == RTE_ETHER_TYPE_QINQ);
             at += 4) {
            vlans.push_back(be16(frame, at + 2));
        }
        if (at + 2 > frame.size()) return;
        const uint16_t type = be16(frame, at);
        const idslb::Bytes rest = frame.subspan(at + 2);
        size_t size = 0;
        if (type == RTE_ETHER_TYPE_IPV4 && rest.size() >= 20) {
            version = 4;
            size = size_t{rest[0] & 0xfU} * 4;
            protocol = rest[9];
            is_fragment = (be16(rest, 6) & 0x3fff) != 0;
            is_first = (be16(rest, 6) & 0x1fff) == 0;
            addresses = rest.subspan(12, 8);
        } else if (type == RTE_ETHER_TYPE_IPV6 && rest.size() >= 40) {
            version = 6;
            size = 40;
            protocol = rest[6];
            addresses = rest.subspan(8, 32);
            is_fragment = protocol == IPPROTO_FRAGMENT && rest.size() >= 48;
            if (is_fragment) {
                protocol = rest[size];
                is_first = be16(rest, size + 2) < 8;
                size += 8;
            }
        }
        ip = rest;
        const size_t transport_size = protocol == IPPROTO_TCP ? 20 : 8;
        if (is_first && (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP) &&
            size + transport_size <= rest.size())
            transport = rest.subspan(size);
    }

    std::vector<uint16_t> vlans;
    unsigned version = 0;
    uint8_t protocol = 0;
    bool is_fragment = false;
    bool is_first = true;
    idslb::Bytes destination;
    idslb::Bytes ip;
    idslb::Bytes addresses;
    idslb::Bytes transport;
};
