#pragma once

#include <netinet/in.h>

#include <string>

#include "packet/data.hpp"
#include "packet/flow_pattern.hpp"
#include "packet/parsed_packet.hpp"

namespace idslb {

// A test frame. Its addresses are from the ranges kept for benchmarks.
struct Probe {
    enum class Part : uint8_t { whole, first_fragment, later_fragment };
    static constexpr uint16_t dot1q = 0x8100;
    static constexpr uint16_t dot1ad = 0x88a8;

    // Each number gives another pair of hosts.
    static Probe of_flow(uint32_t number, bool ipv6 = false, uint8_t protocol = IPPROTO_TCP);
    // Nothing for a frame that is no probe.
    static std::optional<uint32_t> serial_of(Bytes frame);

    template <typename Change>
    Probe but(const char* description, Change change) const {
        Probe changed = *this;
        changed.name = description;
        change(changed);
        return changed;
    }
    Probe reversed() const;
    FlowPattern pattern() const {
        return {{hosts[0], hosts[1]}, {ports[0], ports[1]}, protocol, hosts[0].ipv6};
    }
    Data frame(uint32_t serial) const;

    std::string name;
    std::array<Prefix, 2> hosts;
    std::array<uint16_t, 2> ports;
    uint8_t protocol;
    uint8_t tcp_flags = tcp::ack;
    std::vector<std::pair<uint16_t, uint16_t>> tags{};  // type and VLAN id, the outer first
    Part part = Part::whole;
    size_t least_length = 46;  // of the IP packet
    bool has_bad_checksum = false;
};

}  // namespace idslb
