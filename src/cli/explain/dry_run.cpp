#include "cli/explain/dry_run.hpp"

#include <utility>

namespace idslb {
namespace {

constexpr uint32_t dry_run_flows = 1 << 18;

}  // namespace

DryRun::DryRun(const Settings& settings)
    : policy_{.parser = Parser(settings.balance.tunnels, random_seed(), !settings.removes_duplicates()),
              .mode = settings.mode,
              .misses_packets = false,
              .has_sides = false,
              .failure = settings.failure,
              .timeouts = settings.flows.timeouts,
              .rules = RuleSet::compile(settings, 1)},
      memory_(FlowTable::bytes_for(dry_run_flows) / sizeof(Flow) + 1),
      machine_(std::as_writable_bytes(std::span(memory_)), dry_run_flows, policy_, 0) {}

void DryRun::take(const PacketEvent& packet, Nanoseconds time, bool from_client, Progress& flow) {
    if (!rules().rules.empty()) {
        if (const Rule* rule = rules().find(rule_for(packet, time))) flow.rule = rule;
    }
    if (flow.stage != Progress::done && !packet.parsed.has(ParsedPacket::fragmented))
        read_name(packet, from_client, flow);
}

RuleId DryRun::rule_for(const PacketEvent& packet, Nanoseconds time) {
    machine_.set_time(time, time);
    if (time - last_aged_ > millisecond) machine_.age(time - std::exchange(last_aged_, time));
    const FlowRef flow = machine_.locate(packet, machine_.table().hash_of(packet.parsed.key));
    const Effects effects = flow.id != no_flow ? machine_.on_packet(packet, flow, *this)
                                               : machine_.without_flow(packet, no_flow, *this);
    RuleId rule = effects.rule;
    if (effects.kind == Effects::dispatch) {
        const DispatchOptions& options = effects.options;
        machine_.on_dispatch(packet, effects, {}, *this);
        machine_.on_verdict({options.flow.id, static_cast<uint32_t>(options.flow.hash), options.shunted_for,
                             options.drop_after_log},
                            {});
        if (options.flow.id != no_flow) rule = machine_.table().extra(options.flow.id).rule;
    }
    for (const FlowEffect& effect : machine_.flow_effects()) {
        if (effect.kind == FlowEffect::announce_end) machine_.on_totals_read(effect.flow);
    }
    machine_.flow_effects().clear();
    return rule;
}

void DryRun::read_name(const PacketEvent& packet, bool from_client, Progress& flow) {
    const ParsedPacket& parsed = packet.parsed;
    if (flow.stage == Progress::unseen) {
        const bool readable =
            parsed.key.is_tcp() ? (parsed.tcp_flags & tcp::syn) != 0 : parsed.key.is_tcp_or_udp();
        flow.id = flows_++;
        flow.client_start = readable ? first_client_sequence(packet.frame, parsed) : 0;
        flow.stage = readable ? Progress::waiting : Progress::done;
    }
    if (flow.stage == Progress::done || parsed.payload_length == 0) return;
    if (std::exchange(flow.stage, Progress::reading) == Progress::waiting)
        readers_.take(flow.id, flow.slot).start(flow.client_start);
    FlowReader* reader = readers_.find(flow.id, flow.slot);
    if (reader == nullptr) {
        flow.stage = Progress::done;
        return;
    }
    const Content content = reader->read(packet.frame, parsed, from_client, rules(), readers_.tools);
    if (reader->name().status == ServerName::found)
        flow.server_name = &*names_.emplace(reader->name().text()).first;
    if (content.name_pending && !content.gave_up) return;
    readers_.give_back(flow.slot);
    flow.stage = Progress::done;
}

}  // namespace idslb
