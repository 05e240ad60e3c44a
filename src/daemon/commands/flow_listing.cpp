#include "daemon/commands/flow_listing.hpp"

#include "api/flow_json.hpp"
#include "datapath/flow_scan.hpp"

namespace idslb {

namespace {

struct Listed {
    uint64_t bytes;
    Flow flow;
    FlowName name;
    idslb_flow_counters totals;
    RuleId rule;
    uint16_t idle_seconds;
    bool has_its_worker;
};

std::string_view state_of(const Flow& flow) {
    switch (flow.state) {
        case FlowState::orphaned: return "orphaned";
        case FlowState::bypassed: return "bypassed";
        case FlowState::blocked: return "blocked";
        default: return flow.has(Flow::established) ? "inspected" : "opening";
    }
}

Json describe(const Appliance& appliance, const Listed& listed) {
    const Flow& flow = listed.flow;
    const unsigned client = flow.initiator();
    const Rule* rule = appliance.datapath.snapshot().rules.find(listed.rule);
    Json entry = describe_flow(listed.name, client);
    entry.update({{"link", appliance.settings.links.at(flow.key.link())},
                  {"state", state_of(flow)},
                  {"cause", flow.cause != Cause::none ? Json(cause_names.at(static_cast<size_t>(flow.cause)))
                                                      : Json()},
                  {"rule", rule != nullptr ? Json(rule->name) : Json()},
                  {"instance", nullptr},
                  {"thread", nullptr},
                  {"offloaded", flow.has(Flow::offloaded)},
                  {"packets", listed.totals.packets[0] + listed.totals.packets[1]},
                  {"bytes", listed.bytes},
                  {"pkts_toserver", listed.totals.packets[client]},
                  {"pkts_toclient", listed.totals.packets[client ^ 1]},
                  {"bytes_toserver", listed.totals.bytes[client]},
                  {"bytes_toclient", listed.totals.bytes[client ^ 1]},
                  {"idle_seconds", listed.idle_seconds}});
    for (const WorkerRegistry::Process& process : appliance.registry.processes()) {
        const auto slot = std::ranges::find(process.slots, flow.slot);
        if (listed.has_its_worker && slot != process.slots.end())
            entry.update({{"instance", process.instance}, {"thread", slot - process.slots.begin()}});
    }
    return entry;
}

}  // namespace

Json list_flows(Appliance& appliance, const std::optional<Filter>& filter, size_t limit) {
    std::vector<Listed> heaviest;  // a heap, with the lightest on top
    uint64_t matching = 0;
    for_each_flow(appliance.datapath, [&](const ScannedFlow& scanned) {
        if (filter && !filter->matches(FilterInput(scanned.name()))) return;
        ++matching;
        const idslb_flow_counters totals = totals_of(scanned.flow, *scanned.extra);
        const uint64_t bytes = totals.bytes[0] + totals.bytes[1];
        if (heaviest.size() == limit) {
            if (limit == 0 || bytes <= heaviest.front().bytes) return;
            std::ranges::pop_heap(heaviest, std::greater(), &Listed::bytes);
            heaviest.pop_back();
        }
        const RuleId rule = scanned.flow.is_exempt() ? scanned.flow.rule : scanned.extra->rule;
        heaviest.push_back({bytes, scanned.flow, scanned.name(), totals, rule, scanned.idle_seconds,
                            scanned.has_its_worker});
        std::ranges::push_heap(heaviest, std::greater(), &Listed::bytes);
    });
    std::ranges::sort_heap(heaviest, std::greater(), &Listed::bytes);
    Json flows = Json::array();
    for (const Listed& listed : heaviest) flows.push_back(describe(appliance, listed));
    return {{"matching", matching}, {"flows", std::move(flows)}};
}

}  // namespace idslb
