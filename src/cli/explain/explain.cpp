#include "cli/explain/explain.hpp"

#include <fmt/core.h>

#include "api/advice.hpp"
#include "api/flow_json.hpp"
#include "base/json.hpp"
#include "cli/explain/capture_analysis.hpp"

namespace idslb {

namespace {

using Flows = std::vector<const CaptureAnalysis::SeenFlow*>;

double percent(uint64_t part, uint64_t whole) {
    return whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

Json list_heaviest(Flows flows, size_t most) {
    const auto end = flows.begin() + static_cast<std::ptrdiff_t>(std::min(flows.size(), most));
    std::ranges::partial_sort(flows, end, std::greater(),
                              [](const auto* flow) { return flow->load().bytes; });
    Json list = Json::array();
    for (const CaptureAnalysis::SeenFlow* flow : std::span(flows.begin(), end)) {
        list.push_back(describe_flow(flow->name, flow->initiator));
        list.back().update(
            {{"packets", flow->load().packets},
             {"bytes", flow->load().bytes},
             {"worker", flow->worker},
             {"server_name",
              flow->dry_run.server_name != nullptr ? Json(*flow->dry_run.server_name) : Json()}});
    }
    return list;
}

struct Share {
    uint64_t flows = 0;
    Load load;

    void add(const CaptureAnalysis::SeenFlow& flow) {
        ++flows;
        load += flow.load();
    }
    Json describe(Json entry, uint64_t all_bytes) const {
        entry.update({{"flows", flows},
                      {"packets", load.packets},
                      {"bytes", load.bytes},
                      {"percent", percent(load.bytes, all_bytes)}});
        return entry;
    }
};

Json list_largest(const std::map<std::string, Share>& shares, const char* key, size_t most,
                  uint64_t all_bytes) {
    std::vector<std::pair<std::string, Share>> ranked(shares.begin(), shares.end());
    std::ranges::stable_sort(ranked, std::greater(),
                             [](const auto& entry) { return entry.second.load.bytes; });
    Json list = Json::array();
    for (const auto& [name, share] : std::span(ranked).first(std::min(most, ranked.size())))
        list.push_back(share.describe({{key, name}}, all_bytes));
    return list;
}

// Suggestions come from the flows that no rule has taken.
void add_rule_effects(Json& report, const DryRun& dry_run, const Flows& flows, uint64_t all_bytes) {
    constexpr size_t suggestions = 10;
    std::map<const Rule*, Share> by_rule;
    std::map<std::string, Share> by_name;
    std::map<std::string, Share> by_port;
    for (const CaptureAnalysis::SeenFlow* flow : flows) {
        by_rule[flow->dry_run.rule].add(*flow);
        if (flow->dry_run.rule != nullptr || flow->is_wrapper || !flow->name.key.is_tcp_or_udp()) continue;
        if (flow->dry_run.server_name != nullptr) by_name[*flow->dry_run.server_name].add(*flow);
        by_port[fmt::format("{} port {}", flow->name.protocol(), flow->name.key.port(flow->initiator ^ 1U))]
            .add(*flow);
    }
    report["rules"] = Json::array();
    for (const Rule& rule : dry_run.rules().rules) {
        report["rules"].push_back(by_rule[&rule].describe(
            {{"name", rule.name}, {"action", action_names.at(static_cast<size_t>(rule.written_action()))}},
            all_bytes));
    }
    report["suggestions"] = {{"server_names", list_largest(by_name, "name", suggestions, all_bytes)},
                             {"ports", list_largest(by_port, "filter", suggestions, all_bytes)}};
    for (const std::string& warning : dry_run.rules().warnings) report["advice"].push_back(warning);
}

struct OneWay {
    Flows flows;
    uint64_t connections = 0;    // TCP, and more than a lone probe
    uint64_t split_by_vlan = 0;  // their other direction is there, under other VLAN ids
};

// Suricata pairs directions that use different tunnels, but not those with different VLAN ids.
OneWay find_one_way(const CaptureAnalysis& analysis) {
    const auto bare = [](const FlowKey& key) { return FlowKey{key.addresses, key.service, 0}; };
    ByKey<std::array<bool, 2>> directions;
    for (const auto& [key, flow] : analysis.flows) {
        if (flow.is_one_way()) directions[bare(key)][flow.sent[0].packets != 0 ? 0 : 1] = true;
    }
    OneWay found;
    for (const auto& [key, flow] : analysis.flows) {
        if (!flow.is_one_way()) continue;
        const bool paired = directions[bare(key)] == std::array{true, true};
        if (paired && key.depth() != 0) continue;
        found.flows.push_back(&flow);
        found.split_by_vlan += paired ? 1 : 0;
        found.connections += !paired && key.is_tcp() && flow.load().packets > 3 ? 1 : 0;
    }
    return found;
}

void advise_on_balance(const CaptureAnalysis& analysis, const Flows& flows, Json& advice) {
    if (analysis.workers.size() == 1 || flows.empty()) return;
    const auto busiest = [&](const std::vector<Load>& loads) {
        return percent(std::ranges::max(loads, {}, &Load::bytes).bytes, analysis.total.bytes);
    };
    const double fair = 100.0 / static_cast<double>(analysis.workers.size());
    if (busiest(analysis.workers) < 1.5 * fair) return;
    const auto bytes = [](const CaptureAnalysis::SeenFlow* flow) { return flow->load().bytes; };
    const CaptureAnalysis::SeenFlow* heaviest = std::ranges::max(flows, {}, bytes);
    if (const double elephant = percent(bytes(heaviest), analysis.total.bytes);
        elephant > fair && !heaviest->is_wrapper) {
        advice.push_back(
            fmt::format("One flow carries {:.0f}% of the bytes, and no key can split a flow. If it needs no "
                        "inspection, bypass it.",
                        elephant));
    }
    if (busiest(analysis.workers_by_five_tuple) < 0.75 * busiest(analysis.workers)) {
        advice.push_back(
            fmt::format("The busiest worker gets {:.0f}% of the bytes. With key = \"five-tuple\" under "
                        "[balance] it would get {:.0f}%, "
                        "but FTP data, xbits and thresholds would no longer stay together.",
                        busiest(analysis.workers), busiest(analysis.workers_by_five_tuple)));
    }
}

void advise_on_capture(const CaptureAnalysis& analysis, const OneWay& one_way, Json& advice) {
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
    add(analysis.unmatched_fragments,
        "fragments had no first fragment in time, and ips would drop them. See balance.fragment_hold.");
    for (const auto& [tunnel, packets] : analysis.wrapped)
        advice.push_back(advice_to_unwrap(tunnel, packets));
    if (analysis.wrapped_fragments != 0)
        advice.push_back(advice_on_wrapped_fragments(analysis.wrapped_fragments));
    add(analysis.untracked,
        "packets came after the limit on flows, and count only towards the workers' loads. Use a shorter "
        "capture.");
}

void add_duplicates(Json& report, const CaptureAnalysis& analysis, bool removed) {
    const uint64_t packets = analysis.duplicates.packets;
    const double share = percent(packets, analysis.total.packets + (removed ? packets : 0));
    report["duplicates"] = {
        {"packets", packets}, {"bytes", analysis.duplicates.bytes}, {"percent", share}, {"removed", removed}};
    if (share >= 1 && !removed)
        report["advice"].push_back(
            fmt::format("{:.0f}% of the packets are duplicates. On a mirror, remove them with duplicates = "
                        "\"2ms\" under [normalize].",
                        share));
}

}  // namespace

Json explain_capture(const std::string& path, Settings settings, unsigned workers, size_t limit) {
    if (!settings.balance.seed) settings.balance.seed = random_seed();
    CaptureReader capture(path);
    DryRun dry_run(settings);
    CaptureAnalysis analysis(settings, workers, dry_run);
    analysis.read(capture);

    Flows flows;
    for (const auto& [key, flow] : analysis.flows) flows.push_back(&flow);
    const OneWay one_way = find_one_way(analysis);
    Json report{{"packets", analysis.total.packets},
                {"bytes", analysis.total.bytes},
                {"flows", flows.size()},
                {"key", balance_key_names.at(static_cast<size_t>(settings.balance.key))},
                {"seed", std::to_string(*settings.balance.seed)},
                {"workers", Json::array()},
                {"heaviest", list_heaviest(flows, limit)},
                {"layers", analysis.layers},
                {"malformed", analysis.defects},
                {"not_unwrapped", analysis.wrapped},
                {"one_direction",
                 {{"flows", one_way.flows.size()}, {"heaviest", list_heaviest(one_way.flows, limit)}}},
                {"advice", Json::array()}};
    for (const Load& load : analysis.workers) {
        report["workers"].push_back({{"worker", report["workers"].size()},
                                     {"packets", load.packets},
                                     {"bytes", load.bytes},
                                     {"percent", percent(load.bytes, analysis.total.bytes)}});
    }
    add_rule_effects(report, dry_run, flows, analysis.total.bytes);
    for (const std::string& warning : capture.warnings()) report["advice"].push_back(warning);
    add_duplicates(report, analysis, settings.removes_duplicates());
    advise_on_capture(analysis, one_way, report["advice"]);
    advise_on_balance(analysis, flows, report["advice"]);
    return report;
}

}  // namespace idslb
