#pragma once

#include "datapath/datapath.hpp"

namespace idslb {

// What a port has lost of the packets that were meant for a worker.
uint64_t lost_before_inspection(const PortCounters& counters);

// Gives each packet that a port has lost to one worker, which adds it to Suricata's kernel_drops.
class PortLosses {
public:
    PortLosses(const Settings& settings, Datapath& datapath) : settings_(settings), datapath_(datapath) {}

    void hand_out(const Stats& stats);

private:
    const Settings& settings_;
    Datapath& datapath_;
    std::array<uint64_t, max_ports> handed_out_{};
};

}  // namespace idslb
