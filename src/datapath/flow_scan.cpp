#include "datapath/flow_scan.hpp"

#include "datapath/receiver.hpp"

namespace idslb {

namespace {

void scan_core(Datapath& datapath, unsigned core,
               const std::function<void(FlowId, const ScannedFlow&)>& visit) {
    const FlowTable* table = nullptr;
    FlowId end = 0;
    uint16_t clock = 0;
    std::array<uint16_t, 256> generations{};
    datapath.on_receiver(core, [&](Receiver& receiver) {
        const RxContext& context = receiver.context();
        table = &context.flows;
        end = context.flows.end();
        clock = context.flow_clock;
        std::ranges::transform(context.channels, generations.begin(), &Channel::generation);
    });
    for (FlowId id = 0; id < end; ++id) {
        const Flow flow = (*table)[id];
        if (!FlowTable::is_live(flow)) continue;
        const auto idle =
            static_cast<uint16_t>(std::max<int16_t>(0, static_cast<int16_t>(clock - flow.last_seen)));
        visit(id, {flow, &table->extra(id), idle,
                   flow.state == FlowState::inspected && flow.generation != 0 &&
                       flow.generation == generations[flow.slot]});
    }
}

}  // namespace

FlowName ScannedFlow::name() const {
    FlowName name{flow.key, {}};
    if (flow.key.is_ipv6()) std::memcpy(&name.ipv6, &extra->ipv6, sizeof name.ipv6);
    return name;
}

void for_each_flow(Datapath& datapath, const std::function<void(const ScannedFlow&)>& visit) {
    for (unsigned core = 0; core < datapath.rx_count(); ++core) {
        scan_core(datapath, core, [&visit](FlowId, const ScannedFlow& flow) { visit(flow); });
    }
}

uint64_t change_flows(Datapath& datapath, const std::function<bool(const ScannedFlow&)>& wanted,
                      const std::function<bool(Receiver&, FlowId)>& change) {
    constexpr size_t batch_size = 2048;
    uint64_t changed = 0;
    std::vector<std::pair<FlowId, FlowKey>> batch;
    for (unsigned core = 0; core < datapath.rx_count(); ++core) {
        const auto flush = [&] {
            datapath.on_receiver(core, [&](Receiver& receiver) {
                const FlowTable& flows = receiver.context().flows;
                for (const auto& [id, key] : batch)
                    changed +=
                        FlowTable::is_live(flows[id]) && flows[id].key == key && change(receiver, id) ? 1 : 0;
            });
            batch.clear();
        };
        scan_core(datapath, core, [&](FlowId id, const ScannedFlow& scanned) {
            if (wanted(scanned)) batch.emplace_back(id, scanned.flow.key);
            if (batch.size() == batch_size) flush();
        });
        if (!batch.empty()) flush();
    }
    return changed;
}

}  // namespace idslb
