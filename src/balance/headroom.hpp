#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "balance/demand.hpp"
#include "config/settings.hpp"
#include "packet/flow_key.hpp"

namespace idslb {

// A worker or a core, over one second.
struct ThreadFacts {
    enum class Role : uint8_t { worker, rx, tx };  // a core with both roles counts as RX

    Role role;
    size_t index;  // among the workers, or among the cores
    std::set<unsigned> cpus;
    Demand demand;
    double lost = 0;     // the packets that it had no room for, over those that it took
    double stalled = 0;  // the share of its working time for which it was descheduled or blocked

    // These are shares of its traffic.
    double heaviest_pair = 0;
    double heaviest_flow = 0;
    std::map<uint32_t, double> held_by_signature{};  // off the fast lane, by sid
    std::optional<FlowName> flow{};                  // the heaviest
};

// From the most harmless on: the last two give up detection.
enum class Remedy : uint8_t { key, cpus, workers, rx_cores, tx_cores, signature, bypass };
inline constexpr auto remedy_names = std::to_array<std::string_view>(
    {"key", "cpus", "workers", "rx_cores", "tx_cores", "signature", "bypass"});

struct Headroom {
    struct Advice {
        Remedy remedy;
        double factor;  // afterwards
        std::string sentence;
        std::optional<uint32_t> sid{};
    };

    double factor;  // by which the traffic could grow; below 1 while packets are lost
    std::string limit;
    std::optional<size_t> worker{};   // if that is the limit
    std::optional<double> stalled{};  // of the thread that is the limit, if one is
    std::optional<Advice> advice{};   // none if no single change gains much
};

// `threads` must not be empty.
Headroom judge_headroom(std::vector<ThreadFacts> threads, BalanceKey key);

}  // namespace idslb
