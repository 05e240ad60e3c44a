#include "daemon/commands/flow_listing.hpp"

#include "api/flow_json.hpp"
#include "api/unread.hpp"
#include "daemon/commands/listing_names.hpp"

namespace idslb {

namespace {

struct Listed {
    uint64_t weight;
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
        default: return flow.connection.is_established() ? "inspected" : "opening";
    }
}

Json describe(const ListingNames& names, const Listed& listed) {
    const Flow& flow = listed.flow;
    const unsigned client = flow.connection.client();
    const idslb_unread unread = flow.coverage.unread();
    Json entry = describe_flow(listed.name, client);
    entry.update({{"link", names.settings.links.at(flow.key.link())},
                  {"state", state_of(flow)},
                  {"cause", flow.cause != Cause::none ? Json(cause_names.at(static_cast<size_t>(flow.cause)))
                                                      : Json()},
                  {"unread", unread != IDSLB_READ ? Json(unread_texts.at(unread).name) : Json()},
                  {"rule", names.rule(listed.rule)},
                  {"instance", nullptr},
                  {"thread", nullptr},
                  {"offloaded", flow.offloaded},
                  {"packets", listed.totals.packets[0] + listed.totals.packets[1]},
                  {"bytes", listed.totals.bytes[0] + listed.totals.bytes[1]},
                  {"pkts_toserver", listed.totals.packets[client]},
                  {"pkts_toclient", listed.totals.packets[client ^ 1]},
                  {"bytes_toserver", listed.totals.bytes[client]},
                  {"bytes_toclient", listed.totals.bytes[client ^ 1]},
                  {"idle_seconds", listed.idle_seconds}});
    if (const auto worker = names.workers.find(flow.slot);
        listed.has_its_worker && worker != names.workers.end())
        entry.update({{"instance", worker->second.instance}, {"thread", worker->second.thread}});
    return entry;
}

}  // namespace

void list_flows(Appliance& appliance, const std::optional<Filter>& filter, size_t limit, FlowWeight by,
                const ControlServer::Reply& reply) {
    struct Listing {
        std::vector<Listed> heaviest;  // a heap, with the lightest on top
        uint64_t matching = 0;
    };
    const auto listing = std::make_shared<Listing>();
    const auto take = [listing, filter, limit, by,
                       &rates = appliance.flow_rates](const ScannedFlow& scanned) {
        auto& [heaviest, matching] = *listing;
        if (scanned.flow.state == FlowState::alias ||
            (filter && !filter->matches(FilterInput(scanned.name()))))
            return false;
        ++matching;
        const idslb_flow_counters totals = totals_of(scanned.flow, *scanned.extra);
        const uint64_t bytes = totals.bytes[0] + totals.bytes[1];
        const uint64_t weight = by == FlowWeight::rate ? rates.bits_per_second(scanned, bytes) : bytes;
        if (by == FlowWeight::rate && weight == 0) return false;
        if (heaviest.size() == limit) {
            if (limit == 0 || weight <= heaviest.front().weight) return false;
            std::ranges::pop_heap(heaviest, std::greater(), &Listed::weight);
            heaviest.pop_back();
        }
        const RuleId rule = scanned.flow.is_exempt() ? scanned.flow.rule() : scanned.extra->rule;
        heaviest.push_back({weight, scanned.flow, scanned.name(), totals, rule, scanned.idle_seconds,
                            scanned.has_its_worker});
        std::ranges::push_heap(heaviest, std::greater(), &Listed::weight);
        return false;
    };
    const auto answer = [listing, by, &appliance, reply](uint64_t) {
        reply.in_background(appliance.background, [listing, by, names = ListingNames(appliance)] {
            std::ranges::sort_heap(listing->heaviest, std::greater(), &Listed::weight);
            Json flows = Json::array();
            for (const Listed& listed : listing->heaviest) {
                flows.push_back(describe(names, listed));
                if (by == FlowWeight::rate) flows.back()["bits_per_second"] = listed.weight;
            }
            return Json{{"matching", listing->matching}, {"flows", std::move(flows)}};
        });
    };
    appliance.scanner.require_room();
    if (by == FlowWeight::rate) appliance.flow_rates.start_scan();
    appliance.scanner.start({.visit = take, .done = answer});
}

}  // namespace idslb
