#pragma once

#include "base/clock.hpp"
#include "packet/bytes.hpp"

struct pcap;
struct pcap_dumper;

namespace idslb {

struct CapturedFrame {
    static constexpr uint32_t longest = 262144;  // libpcap's own limit

    Bytes bytes;
    Nanoseconds time;
    uint32_t wire_length;
};

struct ClosePcap {
    void operator()(pcap* handle) const;
    void operator()(pcap_dumper* handle) const;
};

}  // namespace idslb
