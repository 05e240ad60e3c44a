#include "dpdk/early_bridge.hpp"

namespace idslb {

bool EarlyBridge::suits(const Settings& settings) {
    const ExistingConnections existing = settings.failure.existing;
    const bool has_block_rule = std::ranges::count(settings.rules, Action::block, &RuleSettings::action) != 0;
    return settings.forwards_without_workers() &&
           (existing == ExistingConnections::pass || existing == ExistingConnections::inspect) &&
           std::ranges::count(settings.ports, DeviceKind::kernel, &PortSettings::kind) ==
               std::ssize(settings.ports) &&
           (settings.mode != Mode::ips || !has_block_rule);
}

EarlyBridge::EarlyBridge(const Settings& settings, const CorePlan& plan,
                         const std::vector<std::unique_ptr<Port>>& ports)
    : counts_(ports.size()) {
    const auto port_at = [&ports](size_t index) { return static_cast<KernelPort*>(ports[index].get()); };
    std::vector<PortTraits> traits(ports.size());
    std::ranges::transform(ports, traits.begin(), &Port::traits);
    const QueuePlan queues(settings, plan, traits);  // as the packet path will have them
    for (size_t port = 0; port < ports.size(); ++port) {
        const QueuePlan::PortPlan& planned = queues.ports[port];
        port_at(port)->open_sockets({nullptr, static_cast<uint16_t>(planned.pollers.size()),
                                     static_cast<uint16_t>(planned.senders.size()),
                                     &queues.owners[planned.link]});
        ways_.emplace_back(port_at(port), port_at(settings.ports[port].peer.value_or(port)));
    }
    thread_ = std::jthread([this](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            bool worked = false;
            for (size_t way = 0; way < ways_.size(); ++way)
                worked |= ways_[way].first->relay_to(*ways_[way].second, counts_[way]);
            if (!worked) sleep_for(100 * microsecond);
        }
    });
}

const std::vector<RelayCounts>& EarlyBridge::stop() {
    thread_ = {};
    return counts_;
}

}  // namespace idslb
