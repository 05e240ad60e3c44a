#pragma once

#include <map>
#include <set>
#include <vector>

#include "config/settings.hpp"

namespace idslb {

struct Topology {
    std::map<unsigned, int> node_of_cpu;  // every online CPU
    std::set<unsigned> allowed;           // those that this process was started on

    static Topology of_this_host();
    static Topology under(const std::string& root);  // of another /sys, with every CPU allowed
};

struct ThreadPlan {
    unsigned cpu;
    int node;
    bool receives;
    bool transmits;
    bool has_cpu_to_itself;
};

struct CorePlan {
    std::vector<ThreadPlan> threads;             // those that receive come first
    std::vector<std::vector<unsigned>> workers;  // where each worker thread may run
    std::vector<int> worker_nodes;               // -1 where that spans nodes
    bool workers_have_own_cpus = false;
    std::vector<unsigned> control;

    size_t rx_count() const;
    bool has_worker_on(unsigned cpu) const;

    // The RX cores and the workers that serve a link whose ports are on `node`. Sticking to the
    // node is right only if that idles nobody, so `link_nodes` has the nodes of all links.
    std::vector<uint8_t> rx_cores_for(int node, const std::set<int>& link_nodes) const;
    std::vector<uint8_t> workers_for(int node, const std::set<int>& link_nodes) const;
};

// Such as "0-3,8".
std::string format_cpus(const std::set<unsigned>& cpus);

// The CPUs of the RX cores, where `cores` names none.
std::vector<unsigned> choose_rx(const CoreSettings& cores, const Topology& topology,
                                const std::set<int>& port_nodes);

// Throws InputError if `cores` names a CPU that the host lacks.
CorePlan plan_cores(const CoreSettings& cores, unsigned workers, bool forwards, const Topology& topology,
                    const std::set<int>& port_nodes);

}  // namespace idslb
