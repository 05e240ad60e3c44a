#include "replay/traffic/workloads.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "base/error.hpp"
#include "base/text.hpp"
#include "replay/traffic/conversation.hpp"

namespace idslb {

namespace {

// Addresses are from the range kept for benchmarks.
Conversation numbered_flow(uint32_t number) {
    return {{0xc612'0000 + number % 65521, 0xc613'0001 + number % 251},
            {static_cast<uint16_t>(10000 + number % 50021), 5000}};
}

// A packet from each client, then the replies in another order. Sizes include the CRC.
PacketLoop make_datagrams(uint32_t flows, const std::vector<size_t>& sizes) {
    constexpr size_t overhead = 46;
    std::vector<uint32_t> order(flows);
    std::iota(order.begin(), order.end(), 0);
    PacketLoop packet_loop;
    for (const auto sender : {Conversation::client, Conversation::server}) {
        for (const uint32_t number : order)
            packet_loop.add(numbered_flow(number).datagram(
                sender, Data(sizes[packet_loop.size() % sizes.size()] - overhead)));
        std::ranges::shuffle(order, std::mt19937(flows));
    }
    return packet_loop;
}

PacketLoop make_syns(uint32_t flows) {
    PacketLoop packet_loop;
    for (uint32_t number = 0; number < flows; ++number)
        packet_loop.add(numbered_flow(number).segment(Conversation::client, tcp::syn));
    return packet_loop;
}

struct Workload {
    std::string_view name;
    PacketLoop (*make)(uint32_t flows);
    uint32_t default_flows = 16384;
    uint32_t max_flows = 1'000'000;  // a loop must fit in memory
};

constexpr auto workloads = std::to_array<Workload>({
    {"64", [](uint32_t flows) { return make_datagrams(flows, {64}); }},
    {"1518", [](uint32_t flows) { return make_datagrams(flows, {1518}); }},
    {"mixed",
     [](uint32_t flows) {
         return make_datagrams(flows, {64, 594, 64, 594, 64, 1518, 64, 594, 64, 64, 594, 64});
     }},
    {"heavy-tailed", make_heavy_tailed, 2000, 20'000},
    {"edge", make_edge, 2000, 20'000},
    {"bulk-tls", make_bulk_tls, 8, 128},
    {"syn", make_syns},
});

}  // namespace

PacketLoop make_workload(std::string_view name, std::optional<uint32_t> flows) {
    std::vector<std::string> names;
    for (const Workload& workload : workloads) {
        names.emplace_back(workload.name);
        if (workload.name != name) continue;
        if (flows > workload.max_flows)
            throw InputError(fmt::format("--flows must be from 1 to {} for {}", workload.max_flows, name));
        return workload.make(flows.value_or(workload.default_flows));
    }
    throw InputError("there is no such traffic. Choose from: " + join(names, ", "));
}

}  // namespace idslb
