#include "daemon/commands/drop_listing.hpp"

#include <fmt/core.h>

#include "api/flow_json.hpp"
#include "base/error.hpp"
#include "base/time_text.hpp"
#include "daemon/commands/listing_names.hpp"

namespace idslb {

namespace {

// It names no port, because the next connection will have another.
std::string command_to_allow(const DropHistory::Entry& drop, const std::string& appliance) {
    const bool is_ip = drop.name.kind == FlowName::ip;
    const std::string filter = is_ip ? fmt::format("host {} and host {}", drop.name.address(drop.sender),
                                                   drop.name.address(drop.sender ^ 1))
                                     : "not ip and not ip6";
    return fmt::format("idslbctl {}allow {} --sid {} --for 12h",
                       appliance != Settings().name ? "--name=" + appliance + " " : "", filter,
                       drop.why.signature);
}

Json describe(const ListingNames& names, const DropHistory::Entry& drop, Nanoseconds to_wall_time) {
    const bool by_verdict = drop.disposition.outcome() == Outcome::inspected_drop;
    Json entry{{"first", format_time(drop.first + to_wall_time)},
               {"last", format_time(drop.last + to_wall_time)},
               {"port", names.settings.ports[drop.port].name}};
    entry.update(describe_flow(drop.name, drop.sender));
    entry.update({{"packets", drop.packets},
                  {"outcome", outcome_names.at(static_cast<size_t>(drop.disposition.outcome()))},
                  {"cause", by_verdict ? name_of_drop_reason(drop.why.reason)
                                       : cause_names.at(static_cast<size_t>(drop.disposition.cause()))},
                  {"instance",
                   drop.why.slot != DropReason().slot ? Json(names.last_instances[drop.why.slot]) : Json()},
                  {"signature_id", drop.why.signature != 0 ? Json(drop.why.signature) : Json()},
                  {"rule", names.rule(drop.why.rule)}});
    entry["command"] = drop.why.signature != 0 ? Json(command_to_allow(drop, names.settings.name)) : Json();
    return entry;
}

}  // namespace

DropListing::DropListing(CommandTable& table, const Parts& parts) : parts_(parts) {
    table.add("drops", [this](const Json& request, const Reply& reply) { take(request, reply); });
}

void DropListing::take(const Json& request, const Reply& reply) {
    const auto since = request.contains("since")
                           ? parse_time(request["since"].get<std::string>(), read_clock(CLOCK_REALTIME))
                           : 0;
    if (!since) throw InputError("--since takes a time such as 10m, or 2026-01-31T12:00:00Z");
    const size_t limit = limit_of(request);
    with_filter(parts_.background, request, reply,
                [this, since = *since, limit, reply](const std::optional<Filter>& filter) {
                    list(filter, since, limit, reply);
                });
}

void DropListing::list(const std::optional<Filter>& filter, Nanoseconds since, size_t limit,
                       const Reply& reply) {
    const Nanoseconds to_wall_time = read_clock(CLOCK_REALTIME) - monotonic_time();
    reply.in_background(
        parts_.background, [=, drops = parts_.datapath.drops(),
                            names = ListingNames(parts_.settings, parts_.datapath, parts_.registry),
                            enforcing = parts_.datapath.snapshot().enforcing]() mutable {
            std::erase_if(drops, [&](const DropHistory::Entry& drop) {
                return drop.packets == 0 || drop.last + to_wall_time < since ||
                       (filter && !filter->matches(FilterInput(drop.name)));
            });
            std::ranges::sort(drops, std::greater(), &DropHistory::Entry::last);
            Json listed = Json::array();
            for (const DropHistory::Entry& drop : std::span(drops).first(std::min(limit, drops.size())))
                listed.push_back(describe(names, drop, to_wall_time));
            return Json{{"matching", drops.size()}, {"enforcing", enforcing}, {"drops", std::move(listed)}};
        });
}

}  // namespace idslb
