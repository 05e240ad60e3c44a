#pragma once

#include <cstdio>
#include <functional>

#include "record/block_index.hpp"
#include "record/packet_test.hpp"

namespace idslb {

struct Query {
    std::vector<std::vector<std::string>> files;  // of each folder, oldest first
    TunnelSettings tunnels;
    Nanoseconds from = 0;
    Nanoseconds to = UINT64_MAX;

    ConfigString filter{};
    PacketTest::Reach reach = PacketTest::Reach::as_tcpdump;

    // Instead of a filter: one flow at any layer, with its fragments and ICMP errors, up to the
    // first connection on the same ports that starts after `flow_seen`.
    std::optional<FlowPattern> flow{};
    Nanoseconds flow_seen = 0;
};

struct QueryResult {
    uint64_t packets = 0;
    uint64_t bytes_read = 0;
    uint64_t bytes_stored = 0;
};

// Writes pcapng, in the order that the packets arrived. `open_output` is called once the query is
// known to be good.
QueryResult run_query(const Query& query, const std::function<FILE*()>& open_output);

}  // namespace idslb
