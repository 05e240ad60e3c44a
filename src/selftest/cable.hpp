#pragma once

#include <csignal>
#include <functional>

#include "base/clock.hpp"
#include "dpdk/memory.hpp"
#include "dpdk/port_factory.hpp"
#include "selftest/probe.hpp"

namespace idslb {

// Two ports that are cabled together, started as the appliance starts an inline pair.
class Cable : Pinned {
public:
    static constexpr uint16_t most_descriptors = 1024;
    static constexpr Nanoseconds patience = 3 * second;
    static inline volatile std::sig_atomic_t interrupted = 0;

    struct Arrival {
        uint16_t queue;
        bool is_intact;
        bool has_good_checksum;  // as the port says
    };

    // Probes on their way to one port.
    struct Batch {
        unsigned to;
        uint32_t first_serial;
        std::vector<Data> frames{};
        std::vector<std::optional<Arrival>> arrivals{};

        size_t arrived() const {
            return std::ranges::count(arrivals, true, &std::optional<Arrival>::has_value);
        }
    };

    Cable(const Settings& settings, const RuntimeFolder& folder);
    ~Cable();

    Port& port(unsigned end) const { return *ports_[end]; }
    uint16_t queues(unsigned end) const { return queues_.at(end); }
    const Ownership& ownership() const { return ownership_; }
    // The first call gives the port the rules that the appliance keeps there. Null if it takes none.
    const NicRules* rules(unsigned end);

    Batch prepare(unsigned to, const std::vector<Probe>& probes);
    // Returns how many of them the other port took.
    size_t send(unsigned to, std::span<const Data> frames) const;
    void receive(unsigned at, const std::function<void(const rte_mbuf*, uint16_t queue)>& take) const;
    void collect(Batch& batch) const;
    // Collects until every probe from `first` up to `end` has arrived.
    bool await(Batch& batch, size_t first, size_t end) const;
    // Sends them a few at a time, so that no queue overflows. It gives up after a loss.
    Batch exchange(unsigned to, const std::vector<Probe>& probes);

    // False if the time ran out. Throws if the program is interrupted.
    static bool wait_until(const std::function<bool()>& condition, Nanoseconds longest = patience);

private:
    std::optional<Pool> pool_;  // outlives the ports
    std::vector<std::unique_ptr<Port>> ports_;
    std::array<uint16_t, 2> queues_;
    Ownership ownership_;
    std::array<std::optional<std::unique_ptr<NicRules>>, 2> rules_;
    uint32_t next_serial_ = 0;
};

}  // namespace idslb
