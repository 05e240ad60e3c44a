#include "balance/queue_plan.hpp"

#include <algorithm>
#include <bit>

namespace idslb {
namespace {

// An RX core's rings in share one budget, or their number would grow with the square of the cores.
unsigned handoff_size(size_t cores) {
    return std::max(
        256U, std::bit_floor(budget::core_ring / static_cast<unsigned>(std::max<size_t>(cores, 2) - 1)));
}

bool all_have(const std::vector<PortTraits>& ports, bool PortTraits::* trait) {
    return !ports.empty() && std::ranges::all_of(ports, trait);
}

}  // namespace

QueuePlan::QueuePlan(const Settings& settings, const CorePlan& plan, const std::vector<PortTraits>& traits)
    : forwards(settings.is_inline()),
      is_paced(all_have(traits, &PortTraits::is_paced)),
      dates_packets(all_have(traits, &PortTraits::dates_packets)),
      is_on_a_wire(all_have(traits, &PortTraits::is_on_a_wire)) {
    std::set<int> link_nodes;
    for (size_t i = 0; i < traits.size(); ++i) {
        const PortSettings& port = settings.ports[i];
        const uint8_t side = port.peer && *port.peer < i ? 1 : 0;
        ports.push_back({traits[i], port.link, side, settings.is_inline() ? port.peer : std::nullopt});
        ports.back().reject_via = port.reject_via;
        link_nodes.insert(traits[i].node);
    }
    for (size_t link = 0; link < settings.links.size(); ++link)
        plan_link(static_cast<uint8_t>(link), plan, link_nodes, settings.balance.nic_timestamps);
    plan_rings();
}

void QueuePlan::plan_link(uint8_t link, const CorePlan& plan, const std::set<int>& link_nodes,
                          bool timestamps) {
    std::vector<PortPlan*> members;
    std::set<int> nodes;
    std::set<std::string> clocks;
    uint16_t period = Ownership::max_period;
    for (PortPlan& port : ports) {
        const PortTraits& traits = port.traits;
        // All links have one period, so that an address pair has the same core and group on each.
        if (traits.rss_table_size != 0) period = std::min(period, std::bit_floor(traits.rss_table_size));
        if (port.link != link) continue;
        members.push_back(&port);
        nodes.insert(traits.node);
        clocks.insert(traits.clock);
    }
    const int node = nodes.size() == 1 ? *nodes.begin() : -1;
    const std::vector<uint8_t> cores = plan.rx_cores_for(node, link_nodes);
    owners.emplace_back(cores, period);
    link_workers.push_back(plan.workers_for(node, link_nodes));

    std::vector<uint8_t> transmitters;
    for (const bool local_only : {true, false}) {
        if (!transmitters.empty()) break;
        for (size_t i = 0; i < plan.threads.size(); ++i) {
            if (plan.threads[i].transmits && (!local_only || plan.threads[i].node == node || node < 0)) {
                transmitters.push_back(static_cast<uint8_t>(i));
            }
        }
    }
    for (size_t index = 0; index < members.size(); ++index) {
        PortPlan& port = *members[index];
        const PortTraits& traits = port.traits;
        port.needs_order = !forwards && members.size() > 1;
        port.timestamps = timestamps && port.needs_order && clocks.size() == 1 && !traits.clock.empty();
        // Ports of one queue take turns at the cores. With more, queue i is core i's, as RSS assumes.
        const size_t first = traits.max_rx_queues == 1 && !port.timestamps ? index : 0;
        for (size_t queue = 0; queue < traits.rx_queues_for(cores.size()); ++queue) {
            port.pollers.push_back(cores[(first + queue) % cores.size()]);
        }
        if (!port.peer) continue;
        port.senders = transmitters;
        const size_t most_senders = traits.needs_equal_queues ? port.pollers.size() : traits.max_tx_queues;
        port.senders.resize(std::min(transmitters.size(), most_senders));
    }
}

uint8_t QueuePlan::sender_for(uint8_t core, uint8_t port) const {
    const std::vector<uint8_t>& senders = ports[ports[port].peer.value_or(port)].senders;
    return std::ranges::count(senders, core) != 0 ? core : senders[core % senders.size()];
}

void QueuePlan::plan_rings() {
    for (size_t port = 0; port < ports.size(); ++port) {
        const std::vector<uint8_t>& cores = owners[ports[port].link].cores();
        for (const uint8_t core : cores) {
            for (const uint8_t other : cores) {
                if (other != core) handoff_sizes.try_emplace({core, other}, handoff_size(cores.size()));
            }
            if (!ports[port].peer) continue;
            const uint8_t sender = sender_for(core, static_cast<uint8_t>(port));
            if (sender != core) outbound_sizes[{core, sender}] = budget::core_ring;
            if (sender != core) own_packet_sizes[{core, sender}] = budget::own_ring;
            return_sizes[{sender, core}] = budget::core_ring;
        }
    }
}

uint64_t QueuePlan::capacity() const {
    uint64_t total = 0;
    for (const RingSizes* rings : {&handoff_sizes, &outbound_sizes, &own_packet_sizes, &return_sizes}) {
        for (const auto& [ends, size] : *rings) total += size;
    }
    for (const PortPlan& port : ports) total += port.senders.size() * budget::tx_backlog;
    return total;
}

}  // namespace idslb
