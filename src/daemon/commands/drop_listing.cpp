#include "daemon/commands/drop_listing.hpp"

#include "base/time_text.hpp"
#include "api/flow_json.hpp"
#include "datapath/receiver.hpp"

namespace idslb {

namespace {

constexpr auto reason_names = std::to_array<std::string_view>(
    {"other", "signature", "flow_dropped", "midstream", "invalid", "memcap", "other"});
static_assert(reason_names.size() == IDSLB_REASON_COUNT);

Json describe(const Sensor& sensor, const DropHistory::Entry& drop, Nanoseconds to_wall_time) {
    const Rule* rule = sensor.datapath.snapshot().rules.find(drop.blame.rule);
    const bool by_verdict = drop.fate.outcome() == Outcome::inspected_drop;
    Json entry{{"first", format_time(drop.first + to_wall_time)},
               {"last", format_time(drop.last + to_wall_time)},
               {"port", sensor.settings.ports[drop.port].name}};
    entry.update(describe_flow(drop.name, drop.sender));
    entry.update({{"packets", drop.packets},
                  {"outcome", outcome_names.at(static_cast<size_t>(drop.fate.outcome()))},
                  {"cause", by_verdict ? reason_names[std::min<size_t>(drop.blame.reason, IDSLB_REASON_OTHER)]
                                       : cause_names.at(static_cast<size_t>(drop.fate.cause()))},
                  {"instance", drop.blame.seat != Blame().seat
                                   ? Json(sensor.roster.seating().last_instance_in(drop.blame.seat))
                                   : Json()},
                  {"signature_id", drop.blame.signature != 0 ? Json(drop.blame.signature) : Json()},
                  {"rule", rule != nullptr ? Json(rule->name) : Json()}});
    return entry;
}

}  // namespace

Json list_drops(Sensor& sensor, const std::optional<Filter>& filter, Nanoseconds since, size_t limit) {
    std::vector<DropHistory::Entry> drops(sensor.datapath.rx_count() * DropHistory::capacity);
    sensor.datapath.on_each_receiver([&drops](Receiver& receiver) {
        std::ranges::copy(receiver.drops().entries(),
                          &drops[receiver.context().thread * DropHistory::capacity]);
    });
    const Nanoseconds to_wall_time = read_clock(CLOCK_REALTIME) - monotonic_time();
    std::erase_if(drops, [&](const DropHistory::Entry& drop) {
        return drop.packets == 0 || drop.last + to_wall_time < since ||
               (filter && !filter->matches(Subject(drop.name)));
    });
    std::ranges::sort(drops, std::greater(), &DropHistory::Entry::last);
    Json listed = Json::array();
    for (const DropHistory::Entry& drop : std::span(drops).first(std::min(limit, drops.size())))
        listed.push_back(describe(sensor, drop, to_wall_time));
    return {
        {"matching", drops.size()}, {"enforcing", sensor.rules.enforcing()}, {"drops", std::move(listed)}};
}

}  // namespace idslb
