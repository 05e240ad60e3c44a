#include "traffic/workloads.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include "base/error.hpp"
#include "base/text.hpp"
#include "traffic/conversation.hpp"

namespace idslb {

namespace {

// Addresses are from the range kept for benchmarks.
Conversation numbered_flow(uint32_t number) {
    return {{0xc612'0000 + number % 65521, 0xc613'0001 + number % 251},
            {static_cast<uint16_t>(10000 + number % 50021), 5000}};
}

// A packet from each client, then the replies in another order. Sizes include the CRC.
Tape make_datagrams(uint32_t flows, const std::vector<size_t>& sizes) {
    constexpr size_t overhead = 46;
    std::vector<uint32_t> order(flows);
    std::iota(order.begin(), order.end(), 0);
    Tape tape;
    for (const auto sender : {Conversation::client, Conversation::server}) {
        for (const uint32_t number : order)
            tape.add(
                numbered_flow(number).datagram(sender, Data(sizes[tape.size() % sizes.size()] - overhead)));
        std::ranges::shuffle(order, std::mt19937(flows));
    }
    return tape;
}

}  // namespace

Tape make_workload(std::string_view name, std::optional<uint32_t> flows) {
    const uint32_t count = flows.value_or(name == "heavy-tailed" ? 2000 : 16384);
    if (name == "64") return make_datagrams(count, {64});
    if (name == "1518") return make_datagrams(count, {1518});
    if (name == "mixed") return make_datagrams(count, {64, 594, 64, 594, 64, 1518, 64, 594, 64, 64, 594, 64});
    if (name == "heavy-tailed") return make_heavy_tailed(count);
    if (name != "syn")
        throw InputError("there is no such traffic. Choose from: " +
                         join({workload_names.begin(), workload_names.end()}, ", "));
    Tape tape;
    for (uint32_t number = 0; number < count; ++number)
        tape.add(numbered_flow(number).segment(Conversation::client, tcp::syn));
    return tape;
}

}  // namespace idslb
