#include "daemon/commands/drop_listing.hpp"

#include "api/flow_json.hpp"
#include "base/time_text.hpp"

namespace idslb {

namespace {

constexpr auto reason_names = std::to_array<std::string_view>(
    {"other", "signature", "flow_dropped", "midstream", "invalid", "memcap", "other"});
static_assert(reason_names.size() == IDSLB_REASON_COUNT);

Json describe(const Appliance& appliance, const DropHistory::Entry& drop, Nanoseconds to_wall_time) {
    const Rule* rule = appliance.datapath.snapshot().rules.find(drop.why.rule);
    const bool by_verdict = drop.disposition.outcome() == Outcome::inspected_drop;
    Json entry{{"first", format_time(drop.first + to_wall_time)},
               {"last", format_time(drop.last + to_wall_time)},
               {"port", appliance.settings.ports[drop.port].name}};
    entry.update(describe_flow(drop.name, drop.sender));
    entry.update({{"packets", drop.packets},
                  {"outcome", outcome_names.at(static_cast<size_t>(drop.disposition.outcome()))},
                  {"cause", by_verdict ? reason_names[std::min<size_t>(drop.why.reason, IDSLB_REASON_OTHER)]
                                       : cause_names.at(static_cast<size_t>(drop.disposition.cause()))},
                  {"instance", drop.why.slot != DropReason().slot
                                   ? Json(appliance.registry.slot_table().last_instance_in(drop.why.slot))
                                   : Json()},
                  {"signature_id", drop.why.signature != 0 ? Json(drop.why.signature) : Json()},
                  {"rule", rule != nullptr ? Json(rule->name) : Json()}});
    return entry;
}

}  // namespace

Json list_drops(Appliance& appliance, const std::optional<Filter>& filter, Nanoseconds since, size_t limit) {
    std::vector<DropHistory::Entry> drops = appliance.datapath.drops();
    const Nanoseconds to_wall_time = read_clock(CLOCK_REALTIME) - monotonic_time();
    std::erase_if(drops, [&](const DropHistory::Entry& drop) {
        return drop.packets == 0 || drop.last + to_wall_time < since ||
               (filter && !filter->matches(FilterInput(drop.name)));
    });
    std::ranges::sort(drops, std::greater(), &DropHistory::Entry::last);
    Json listed = Json::array();
    for (const DropHistory::Entry& drop : std::span(drops).first(std::min(limit, drops.size())))
        listed.push_back(describe(appliance, drop, to_wall_time));
    return {
        {"matching", drops.size()}, {"enforcing", appliance.rules.enforcing()}, {"drops", std::move(listed)}};
}

}  // namespace idslb
