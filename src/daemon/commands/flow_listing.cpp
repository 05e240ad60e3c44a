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

FlowListing::FlowListing(CommandTable& table, EventLoop& loop, const Parts& parts)
    : parts_(parts), rates_(loop) {
    table.add("flows",
              [this](const Json& request, const Reply& reply) { take(request, FlowWeight::bytes, reply); });
    table.add("flow-rates",
              [this](const Json& request, const Reply& reply) { take(request, FlowWeight::rate, reply); });
}

void FlowListing::take(const Json& request, FlowWeight by, const Reply& reply) {
    const size_t limit = limit_of(request);
    with_filter(
        parts_.background, request, reply,
        [this, limit, by, reply](const std::optional<Filter>& filter) { list(filter, limit, by, reply); });
}

void FlowListing::list(const std::optional<Filter>& filter, size_t limit, FlowWeight by, const Reply& reply) {
    struct Listing {
        std::vector<Listed> heaviest;  // a heap, with the lightest on top
        uint64_t matching = 0;
    };
    const auto listing = std::make_shared<Listing>();
    const auto weigh = [listing, filter, limit, by, &rates = rates_](const ScannedFlow& scanned) {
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
    const auto answer = [listing, by, this, reply](uint64_t) {
        const ListingNames names(parts_.settings, parts_.datapath, parts_.registry);
        reply.in_background(parts_.background, [listing, by, names] {
            std::ranges::sort_heap(listing->heaviest, std::greater(), &Listed::weight);
            Json flows = Json::array();
            for (const Listed& listed : listing->heaviest) {
                flows.push_back(describe(names, listed));
                if (by == FlowWeight::rate) flows.back()["bits_per_second"] = listed.weight;
            }
            return Json{{"matching", listing->matching}, {"flows", std::move(flows)}};
        });
    };
    parts_.scanner.require_room();
    if (by == FlowWeight::rate) rates_.start_scan();
    parts_.scanner.start({.visit = weigh, .done = answer});
}

}  // namespace idslb
