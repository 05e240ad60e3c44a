#include "balance/core_plan.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace idslb {
namespace {

using Cpus = std::vector<unsigned>;

Cpus read_cpu_list(const std::string& path) {
    return parse_cpu_list(read_line(path)).value_or(Cpus{});
}

void check_present(const Cpus& cpus, const char* key, const Topology& topology) {
    for (const unsigned cpu : cpus) {
        if (topology.node_of_cpu.contains(cpu)) continue;
        throw InputError(
            fmt::format("cores.{} names CPU {}, but this host's CPUs end at {}, or that one is offline. "
                        "Correct it, or remove [cores] to have them chosen",
                        key, cpu, topology.node_of_cpu.rbegin()->first));
    }
}

Cpus allowed_but(const Topology& topology, const std::set<unsigned>& taken) {
    Cpus rest;
    std::ranges::set_difference(topology.allowed, taken, std::back_inserter(rest));
    return rest.empty() ? Cpus(topology.allowed.begin(), topology.allowed.end()) : rest;
}

int common_node(const Cpus& cpus, const Topology& topology) {
    const int node = topology.node_of_cpu.at(cpus.front());
    return std::ranges::all_of(cpus, [&](unsigned cpu) { return topology.node_of_cpu.at(cpu) == node; })
               ? node
               : -1;
}

std::vector<uint8_t> members_for(const std::vector<int>& nodes, int node, const std::set<int>& link_nodes) {
    const bool local_only = std::ranges::count(nodes, node) != 0 && node >= 0 &&
                            std::ranges::all_of(nodes, [&](int each) { return link_nodes.contains(each); });
    std::vector<uint8_t> members;
    for (size_t i = 0; i < nodes.size(); ++i) {
        if (!local_only || nodes[i] == node) members.push_back(static_cast<uint8_t>(i));
    }
    return members;
}

}  // namespace

Topology Topology::under(const std::string& root) {
    Topology topology;
    for (const unsigned node : read_cpu_list(root + "/sys/devices/system/node/online")) {
        for (const unsigned cpu :
             read_cpu_list(root + fmt::format("/sys/devices/system/node/node{}/cpulist", node))) {
            topology.node_of_cpu[cpu] = static_cast<int>(node);
        }
    }
    for (const unsigned cpu : read_cpu_list(root + "/sys/devices/system/cpu/online"))
        topology.node_of_cpu.try_emplace(cpu, 0);
    if (topology.node_of_cpu.empty()) topology.node_of_cpu[0] = 0;
    for (const auto& [cpu, node] : topology.node_of_cpu) topology.allowed.insert(cpu);
    return topology;
}

Topology Topology::of_this_host() {
    Topology topology = under("");
    topology.allowed.clear();
    cpu_set_t mask;
    if (sched_getaffinity(0, sizeof mask, &mask) != 0) throw_errno("cannot read this process's CPU mask");
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (!CPU_ISSET(cpu, &mask)) continue;
        topology.allowed.insert(cpu);
        topology.node_of_cpu.try_emplace(cpu, 0);
    }
    return topology;
}

bool CorePlan::has_worker_on(unsigned cpu) const {
    return std::ranges::any_of(workers,
                               [cpu](const Cpus& cpus) { return std::ranges::count(cpus, cpu) != 0; });
}

size_t CorePlan::rx_count() const {
    return static_cast<size_t>(std::ranges::count(threads, true, &ThreadPlan::receives));
}

std::vector<uint8_t> CorePlan::rx_cores_for(int node, const std::set<int>& link_nodes) const {
    std::vector<int> nodes(rx_count());
    for (size_t i = 0; i < nodes.size(); ++i) nodes[i] = threads[i].node;
    return members_for(nodes, node, link_nodes);
}

std::vector<uint8_t> CorePlan::workers_for(int node, const std::set<int>& link_nodes) const {
    return members_for(worker_nodes, node, link_nodes);
}

std::string format_cpus(const std::set<unsigned>& cpus) {
    std::vector<std::string> ranges;
    for (const unsigned first : cpus) {
        if (cpus.contains(first - 1)) continue;
        unsigned last = first;
        while (cpus.contains(last + 1)) ++last;
        ranges.push_back(last == first ? std::to_string(first) : fmt::format("{}-{}", first, last));
    }
    return join(ranges, ",");
}

// One RX core for every eight CPUs of each node that has ports, away from CPU 0's housekeeping.
Cpus choose_rx(const CoreSettings& cores, const Topology& topology, const std::set<int>& port_nodes) {
    std::set<unsigned> taken(cores.workers.begin(), cores.workers.end());
    taken.insert(cores.tx.begin(), cores.tx.end());
    const Cpus spare = allowed_but(topology, taken);
    Cpus chosen;
    for (const int node : port_nodes) {
        Cpus local;
        std::ranges::copy_if(spare, std::back_inserter(local),
                             [&](unsigned cpu) { return topology.node_of_cpu.at(cpu) == node; });
        if (local.size() > 1 && local.front() == 0) local.erase(local.begin());
        local.resize(std::min(local.size(), std::clamp<size_t>((local.size() + 1) / 8, 1, 8)));
        chosen.insert(chosen.end(), local.begin(), local.end());
    }
    return chosen.empty() ? Cpus{spare.back()} : chosen;
}

CorePlan plan_cores(const CoreSettings& cores, unsigned workers, bool forwards, const Topology& topology,
                    const std::set<int>& port_nodes) {
    check_present(cores.rx, "rx", topology);
    check_present(cores.tx, "tx", topology);
    check_present(cores.workers, "workers", topology);
    const Cpus rx = cores.rx.empty() ? choose_rx(cores, topology, port_nodes) : cores.rx;
    const Cpus tx = !forwards ? Cpus{} : cores.tx.empty() ? rx : cores.tx;

    CorePlan plan;
    for (const unsigned cpu : rx)
        plan.threads.push_back({cpu, topology.node_of_cpu.at(cpu), true, false, false});
    for (const unsigned cpu : tx) {
        const auto host = std::ranges::find_if(
            plan.threads, [cpu](const ThreadPlan& thread) { return thread.cpu == cpu && !thread.transmits; });
        if (host != plan.threads.end()) {
            host->transmits = true;
        } else {
            plan.threads.push_back({cpu, topology.node_of_cpu.at(cpu), false, true, false});
        }
    }

    std::set<unsigned> taken;
    for (const ThreadPlan& thread : plan.threads) taken.insert(thread.cpu);
    plan.control = allowed_but(topology, taken);
    const Cpus& worker_cpus = cores.workers.empty() ? plan.control : cores.workers;
    const bool one_each = cores.workers.size() >= workers;
    for (unsigned worker = 0; worker < workers; ++worker) {
        plan.workers.push_back(one_each ? Cpus{worker_cpus[worker]} : worker_cpus);
        plan.worker_nodes.push_back(common_node(plan.workers.back(), topology));
    }

    for (ThreadPlan& thread : plan.threads) {
        thread.has_cpu_to_itself = std::ranges::count(plan.threads, thread.cpu, &ThreadPlan::cpu) == 1 &&
                                   std::ranges::count(worker_cpus, thread.cpu) == 0;
    }
    const size_t datapath_cpus = taken.size();
    taken.insert(cores.workers.begin(), cores.workers.end());
    // With no CPU left for Suricata's own management threads, its workers do not have theirs alone.
    plan.workers_have_own_cpus = one_each && taken.size() == datapath_cpus + cores.workers.size() &&
                                 taken.size() < topology.node_of_cpu.size();
    if (plan.workers_have_own_cpus) plan.control = allowed_but(topology, taken);
    return plan;
}

}  // namespace idslb
