#include "ctl/explain.hpp"

#include <fmt/core.h>

#include "control/flow_json.hpp"
#include "control/json.hpp"
#include "ctl/survey.hpp"

namespace idslb {

namespace {

using Flows = std::vector<const Survey::SeenFlow*>;
constexpr size_t listed_flows = 10;

double percent(uint64_t part, uint64_t whole) {
    return whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

Json list_heaviest(Flows flows) {
    const auto end = flows.begin() + static_cast<std::ptrdiff_t>(std::min(flows.size(), listed_flows));
    std::ranges::partial_sort(flows, end, std::greater(),
                              [](const auto* flow) { return flow->load().bytes; });
    Json list = Json::array();
    for (const Survey::SeenFlow* flow : std::span(flows.begin(), end)) {
        list.push_back(describe_flow(flow->name, flow->initiator));
        list.back().update(
            {{"packets", flow->load().packets}, {"bytes", flow->load().bytes}, {"worker", flow->worker}});
    }
    return list;
}

struct OneWay {
    Flows flows;
    uint64_t connections = 0;    // TCP, and more than a lone probe
    uint64_t split_by_vlan = 0;  // their other direction is there, under other VLAN ids
};

// Suricata pairs directions that use different tunnels, but not those with different VLAN ids.
OneWay find_one_way(const Survey& survey) {
    const auto bare = [](const FlowKey& key) { return FlowKey{key.addresses, key.service, 0}; };
    ByKey<std::array<bool, 2>> directions;
    for (const auto& [key, flow] : survey.flows) {
        if (flow.is_one_way()) directions[bare(key)][flow.sent[0].packets != 0 ? 0 : 1] = true;
    }
    OneWay found;
    for (const auto& [key, flow] : survey.flows) {
        if (!flow.is_one_way()) continue;
        const bool paired = directions[bare(key)] == std::array{true, true};
        if (paired && key.depth() != 0) continue;
        found.flows.push_back(&flow);
        found.split_by_vlan += paired ? 1 : 0;
        found.connections += !paired && key.is_tcp() && flow.load().packets > 3 ? 1 : 0;
    }
    return found;
}

void advise_on_balance(const Survey& survey, const Flows& flows, Json& advice) {
    if (survey.workers.size() == 1 || flows.empty()) return;
    const auto busiest = [&](const std::vector<Load>& loads) {
        return percent(std::ranges::max(loads, {}, &Load::bytes).bytes, survey.total.bytes);
    };
    const double fair = 100.0 / static_cast<double>(survey.workers.size());
    if (busiest(survey.workers) < 1.5 * fair) return;
    const auto bytes = [](const Survey::SeenFlow* flow) { return flow->load().bytes; };
    if (const double elephant = percent(bytes(std::ranges::max(flows, {}, bytes)), survey.total.bytes);
        elephant > fair) {
        advice.push_back(
            fmt::format("One flow carries {:.0f}% of the bytes, and no key can split a flow. If it needs no "
                        "inspection, bypass it.",
                        elephant));
    }
    if (busiest(survey.workers_by_five_tuple) < 0.75 * busiest(survey.workers)) {
        advice.push_back(
            fmt::format("The busiest worker gets {:.0f}% of the bytes. With key = \"five-tuple\" under "
                        "[balance] it would get {:.0f}%, "
                        "but FTP data, xbits and thresholds would no longer stay together.",
                        busiest(survey.workers), busiest(survey.workers_by_five_tuple)));
    }
}

void advise_on_capture(const Survey& survey, const OneWay& one_way, Json& advice) {
    const auto add = [&advice](uint64_t count, const char* text) {
        if (count != 0) advice.push_back(fmt::format("{} {}", count, text));
    };
    add(one_way.split_by_vlan,
        "half flows carry other VLAN ids than their replies. They reach one worker, but Suricata will split "
        "them: set "
        "vlan.use-for-tracking to false in suricata.yaml.");
    add(one_way.connections,
        "TCP connections were seen in one direction only. Give the appliance both sides of the tap and all "
        "members of the bond, as one link.");
    add(survey.unmatched_fragments,
        "fragments had no first fragment in time, and ips would drop them. See balance.fragment_hold.");
    add(survey.snapped,
        "packets were cut short by the capture's snap length, so they count as malformed. Capture again with "
        "-s 0.");
    add(survey.untracked,
        "packets came after the limit on flows, and count only towards the workers' loads. Use a shorter "
        "capture.");
}

}  // namespace

Json explain_capture(const std::string& path, Settings settings, unsigned workers) {
    if (!settings.balance.seed) settings.balance.seed = random_seed();
    CaptureReader capture(path);
    Survey survey(settings.balance, workers);
    survey.read(capture);

    Flows flows;
    for (const auto& [key, flow] : survey.flows) flows.push_back(&flow);
    const OneWay one_way = find_one_way(survey);
    Json report{
        {"packets", survey.total.packets},
        {"bytes", survey.total.bytes},
        {"flows", flows.size()},
        {"key", balance_key_names.at(static_cast<size_t>(settings.balance.key))},
        {"seed", std::to_string(*settings.balance.seed)},
        {"workers", Json::array()},
        {"heaviest", list_heaviest(flows)},
        {"layers", survey.layers},
        {"malformed", survey.defects},
        {"one_direction", {{"flows", one_way.flows.size()}, {"heaviest", list_heaviest(one_way.flows)}}},
        {"advice", Json::array()}};
    for (const Load& load : survey.workers) {
        report["workers"].push_back({{"worker", report["workers"].size()},
                                     {"packets", load.packets},
                                     {"bytes", load.bytes},
                                     {"percent", percent(load.bytes, survey.total.bytes)}});
    }
    if (!capture.damage().empty()) report["advice"].push_back(capture.damage());
    advise_on_capture(survey, one_way, report["advice"]);
    advise_on_balance(survey, flows, report["advice"]);
    return report;
}

}  // namespace idslb
