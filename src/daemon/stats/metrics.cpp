#include "daemon/stats/metrics.hpp"

#include <fmt/core.h>

#include "base/json.hpp"
#include "base/text.hpp"

namespace idslb {

namespace {

// In a path, "{key}" stands for each key of an object, and becomes a label. "[a=b,c]" stands for
// each element of a list, with its field b as label a and its field c as label c. On an object, it
// takes the labels from that. A null gives no sample.
struct Metric {
    std::string_view name;
    std::string_view path;
    std::string_view help;
    double scale = 1;
    std::string_view equals{};  // makes it 1 or 0
};

constexpr auto metrics = std::to_array<Metric>({
    {"received_packets_total", "received", "Packets that the RX cores took in."},
    {"received_bytes_total", "received_bytes", "Their bytes."},
    {"in_flight_packets", "in_flight", "Packets with no outcome yet."},
    {"outcome_packets_total", "outcomes/{outcome}", "What became of the packets."},
    {"outcome_bytes_total", "outcome_bytes/{outcome}", "Their bytes."},
    {"cause_packets_total", "causes/{outcome}/{cause}", "Outcomes by their cause."},
    {"losses_total", "losses/{place}", "Packets that were lost or not inspected, by place."},
    {"unread_packets_total", "unread/reasons/{reason}", "Packets whose payload Suricata could not read."},
    {"unread_bytes_total", "unread/bytes", "The bytes of that payload."},
    {"unread_ratio", "recent/unread_percent", "Its share of the payload lately, without stray segments.",
     0.01},
    {"events_total", "events/{event}", "Things worth counting that are not outcomes."},
    {"malformed_packets_total", "malformed/{defect}", "Packets with broken headers."},
    {"not_unwrapped_packets_total", "not_unwrapped/{tunnel}",
     "Packets in tunnels that Suricata cannot read alone."},
    {"uptime_seconds", "uptime_seconds", "Time since the appliance started."},
    {"healthy", "health/state", "1 if nothing is amiss.", 1, "ok"},
    {"failed", "health/state", "1 if the wire carries no traffic.", 1, "failed"},
    {"condition", "conditions/{condition}", "1 while that is amiss."},
    {"enforcing", "enforce/on", "0 while enforcement is off."},
    {"would_drop_packets_total", "enforce/would_drop",
     "Packets that passed only because enforcement was off."},
    {"verdict_latency_seconds", "recent/verdict_microseconds/{percentile}",
     "From dispatch to verdict, over the last five seconds.", 1e-6},
    {"worker_skew_ratio", "recent/worker_skew", "The busiest worker's packets over the mean."},
    {"headroom_ratio", "headroom/factor", "The factor by which the traffic could grow."},
    {"headroom_limit_ratio", "headroom/[limit]/factor", "The same, with the part that limits it."},
    {"headroom_after_change_ratio", "headroom/[change,sid]/factor_after",
     "What it would be after the change that gains most."},
    {"port_up", "ports/[port=name]/up", "1 if the port has a link."},
    {"port_received_packets_total", "ports/[port=name]/received",
     "Packets that RX cores took from the port."},
    {"port_transmitted_packets_total", "ports/[port=name]/transmitted", "Packets forwarded out of the port."},
    {"port_received_bytes_total", "ports/[port=name]/received_bytes", "Bytes that came in by the port."},
    {"port_transmitted_bytes_total", "ports/[port=name]/transmitted_bytes", "Bytes forwarded out of it."},
    {"port_missed_packets_total", "ports/[port=name]/rx_missed",
     "Packets that the NIC dropped for a full queue."},
    {"port_receive_errors_total", "ports/[port=name]/rx_errors", "Bad frames that the NIC dropped."},
    {"port_nic_rules", "ports/[port=name]/hardware/rules", "rte_flow rules in the NIC."},
    {"port_nic_rules_refused_total", "ports/[port=name]/hardware/refused",
     "rte_flow rules that the NIC refused."},
    {"port_nic_dropped_packets_total", "ports/[port=name]/hardware/dropped",
     "Packets that NIC rules dropped."},
    {"port_nic_forwarded_packets_total", "ports/[port=name]/hardware/forwarded",
     "Packets that NIC rules forwarded."},
    {"worker_ready", "workers/[suricata=instance,thread,pid]/state", "1 if the worker takes new flows.", 1,
     "ready"},
    {"worker_packets_total", "workers/[suricata=instance,thread,pid]/packets",
     "Packets that the worker gave a verdict on."},
    {"worker_bytes_total", "workers/[suricata=instance,thread,pid]/bytes",
     "Bytes that the worker was given."},
    {"worker_missed_packets_total", "workers/[suricata=instance,thread,pid]/missed",
     "Packets for the worker that it did not get."},
    {"worker_loans", "workers/[suricata=instance,thread,pid]/in_flight", "Packets that the worker holds."},
    {"worker_busy_seconds_total", "workers/[suricata=instance,thread,pid]/busy_seconds",
     "CPU time in which the worker had work."},
    {"fast_lane_packets_total", "fast_lane/packets",
     "Packets that skipped Suricata's detection with no effect on it."},
    {"fast_lane_bytes_total", "fast_lane/bytes", "Their bytes."},
    {"fast_lane_short_packets_total", "fast_lane/short_packets", "Those of them that took the short path."},
    {"fast_lane_share_ratio", "fast_lane/share", "Their share of the inspected bytes."},
    {"fast_lane_mismatches_total", "fast_lane/mismatches", "Predictions that verify found wrong."},
    {"fast_lane_held_back_bytes", "fast_lane/held_back/[reason,sid]/bytes",
     "Bytes that were kept off the lane."},
    {"suricata_rules_loaded", "instances/[suricata=instance,pid]/rules_loaded",
     "Rules that the process has loaded."},
    {"suricata_rules_failed", "instances/[suricata=instance,pid]/rules_failed",
     "Rules that it could not load."},
    {"suricata_memcap_drops_total", "memcap_drops/{memcap}", "Packets that Suricata dropped for a memcap."},
    {"suricata_crashes_total", "crashes", "Times that an instance had to be started again."},
    {"core_busy_seconds_total", "cores/[core=index,cpu]/busy_seconds",
     "CPU time in which a packet thread had work."},
    {"mempool_mbufs", "mempools/[node]/size", "Packet buffers."},
    {"mempool_used_mbufs", "mempools/[node]/in_use", "Packet buffers in use."},
    {"flow_capacity", "flows/capacity", "Entries in the flow tables."},
    {"flows", "flows/tracked", "Tracked flows."},
    {"bypassed_flows", "flows/bypassed", "Flows that skip inspection."},
    {"blocked_flows", "flows/blocked", "Flows that are dropped."},
    {"orphaned_flows", "flows/orphaned", "Connections with no worker."},
    {"flows_created_total", "flows/created", "Flows that were ever tracked."},
    {"rule_flows_total", "rules/[rule=name,action]/hits", "Flows that a rule matched."},
    {"rule_packets_total", "rules/[rule=name,action]/packets", "Their packets."},
    {"rule_bytes_total", "rules/[rule=name,action]/bytes", "Their bytes."},
    {"orders", "orders_in_force", "Timed blocks, bypasses and releases."},
    {"stored_verdicts", "verdicts/stored", "Flows whose block or drop would outlast a restart."},
    {"verdicts_left_out_total", "verdicts/left_out", "Verdicts that there was no room to store."},
    {"event_log_lines_total", "event_log/written", "Lines written to log.events."},
    {"event_log_left_out_total", "event_log/left_out", "Events that were not written there."},
    {"record_packets_total", "record/packets", "Packets written to disk."},
    {"record_missed_packets_total", "record/missed", "Packets that the recorder missed."},
    {"record_stored_bytes", "record/stored_bytes", "The recording's size."},
    {"mirror_packets_total", "mirrors/[mirror=name]/packets", "Copies that a mirror sent."},
    {"mirror_missed_packets_total", "mirrors/[mirror=name]/missed", "Copies that it missed."},
});

std::string with_label(const std::string& labels, std::string_view name, const Json& value) {
    std::string text = labels + (labels.empty() ? "" : ",") + std::string(name) + "=\"";
    for (const char letter : value.is_string() ? value.get<std::string>()
                             : value.is_null() ? ""
                                               : value.dump()) {
        text += letter == '\n'                    ? "\\n"
                : letter == '"' || letter == '\\' ? std::string{'\\', letter}
                                                  : std::string{letter};
    }
    return text + '"';
}

void add_samples(std::string& text, const Metric& metric, const Json& node,
                 std::span<const std::string_view> path, const std::string& labels) {
    if (node.is_null()) return;
    if (path.empty()) {
        const double value = !metric.equals.empty() ? (node == metric.equals ? 1 : 0)
                             : node.is_boolean()    ? (node == true ? 1 : 0)
                                                    : node.get<double>() * metric.scale;
        text += fmt::format("idslb_{}{} {}\n", metric.name, labels.empty() ? "" : "{" + labels + "}", value);
        return;
    }
    const std::string_view step = path.front();
    const std::string_view inside = step.substr(1, step.size() - 2);
    if (step.starts_with('{')) {
        for (const auto& [key, child] : node.items())
            add_samples(text, metric, child, path.subspan(1), with_label(labels, inside, key));
    } else if (step.starts_with('[')) {
        const auto children = node.is_object() ? std::span<const Json>(&node, 1)
                                               : std::span<const Json>(node.get_ref<const Json::array_t&>());
        for (const Json& child : children) {
            std::string more = labels;
            for (const std::string_view label : split(inside, ','))
                more = with_label(more, split(label, '=').front(), child.at(split(label, '=').back()));
            add_samples(text, metric, child, path.subspan(1), more);
        }
    } else if (node.contains(step)) {
        add_samples(text, metric, node[step], path.subspan(1), labels);
    }
}

}  // namespace

std::string metrics_of(const Json& status) {
    std::string text;
    for (const Metric& metric : metrics) {
        text += fmt::format("# HELP idslb_{0} {1}\n# TYPE idslb_{0} {2}\n", metric.name, metric.help,
                            metric.name.ends_with("_total") ? "counter" : "gauge");
        add_samples(text, metric, status, split(metric.path, '/'), "");
    }
    return text;
}

}  // namespace idslb
