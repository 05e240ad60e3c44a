#include "cli/explain/capture_analysis.hpp"

#include <utility>

#include "balance/core_plan.hpp"

namespace idslb {

namespace {

// As many as the config names, or else as the appliance would choose on this host for ports on one node.
Ownership owners_for(const Settings& settings) {
    size_t cores = settings.cores.rx.size();
    if (cores == 0) {
        const Topology host = Topology::of_this_host();
        cores = choose_rx(settings.cores, host, {host.node_of_cpu.begin()->second}).size();
    }
    return {numbers_below(cores), Ownership::max_period};
}

}  // namespace

CaptureAnalysis::CaptureAnalysis(const Settings& settings, unsigned worker_count, DryRun& dry_run)
    : workers(worker_count),
      workers_by_five_tuple(worker_count),
      dry_run_(dry_run),
      parser_(dry_run.parser()),
      placement_(settings.balance.key, *settings.balance.seed),
      five_tuple_(BalanceKey::five_tuple, *settings.balance.seed),
      groups_(numbers_below(worker_count), owners_for(settings), settings.balance.key),
      tracker_(settings.balance.fragment_packets, settings.balance.fragment_hold, *this),
      duplicate_filter_(
          settings.removes_duplicates() ? settings.duplicate_window : DuplicateFilter::usual_window,
          random_seed()),
      removes_duplicates_(settings.removes_duplicates()),
      held_(settings.balance.fragment_packets) {}

void CaptureAnalysis::read(CaptureReader& capture) {
    while (const auto next = capture.next()) {
        now_ = std::max(now_, next->time);
        ParsedPacket packet{};
        parser_.parse_layers(next->bytes, 0, packet, false);
        if (const auto sighting = duplicate_filter_.sight(next->bytes, packet, 0);
            sighting && duplicate_filter_.is_duplicate(*sighting, next->time)) {
            duplicates += {1, next->wire_length};
            if (removes_duplicates_) continue;
        }
        count_layers(packet);
        route(next->bytes, packet, next->wire_length);
        tracker_.expire(now_);
        route_released();
    }
    while (tracker_.held() != 0) {
        tracker_.expire(UINT64_MAX);
        route_released();
    }
}

void CaptureAnalysis::count_layers(const ParsedPacket& packet) {
    for (size_t layer = 0; layer < layer_names.size(); ++layer) {
        if (packet.has(static_cast<Layer>(layer))) ++layers[layer_names[layer]];
    }
    ++layers[packet.has(ParsedPacket::not_ip) ? "not-ip" : packet.key.is_ipv6() ? "ipv6" : "ipv4"];
    if (packet.has(ParsedPacket::fragmented)) ++layers["fragment"];
    if (packet.is_malformed()) ++defects[defect_names[static_cast<size_t>(packet.defect())]];
    if (!packet.is_still_wrapped()) return;
    const Layer wrapper = packet.details.left_on;
    ++(parser_.tunnels().unwraps(wrapper) ? wrapped_fragments
                                          : wrapped[layer_names[static_cast<size_t>(wrapper)]]);
}

void CaptureAnalysis::route(Bytes bytes, const ParsedPacket& packet, uint32_t wire_length) {
    if (packet.details.fragment_count == 0) return place(bytes, packet, wire_length);
    const uint32_t slot = tracker_.reserve();
    held_[slot] = {{bytes.begin(), bytes.end()}, packet, wire_length};
    tracker_.add(slot, parser_, now_);
}

void CaptureAnalysis::release(uint32_t slot, bool matched) {
    released_.push_back(held_[slot]);
    if (matched) return;
    ++unmatched_fragments;
    released_.back().parsed.give_up_on_fragments();
}

void CaptureAnalysis::route_released() {
    while (!released_.empty()) {
        for (const Held& held : std::exchange(released_, {}))
            route(held.frame, held.parsed, held.wire_length);
    }
}

void CaptureAnalysis::place(Bytes bytes, const ParsedPacket& packet, uint32_t wire_length) {
    const Load load{1, wire_length};
    const uint8_t worker = groups_.first_choice(packet, placement_(packet.key, packet.ipv6));
    total += load;
    workers[worker] += load;
    workers_by_five_tuple[groups_.in_any_group(five_tuple_(packet.key, packet.ipv6))] += load;
    if (packet.has(ParsedPacket::related)) return;
    if (flows.size() == max_flows && !flows.contains(packet.key)) {
        ++untracked;
        return;
    }
    SeenFlow& flow =
        flows.try_emplace(packet.key, SeenFlow{packet.name(), worker, packet.initiator()}).first->second;
    flow.sent[packet.direction] += load;
    flow.is_wrapper |= packet.is_still_wrapped();
    dry_run_.take({packet, bytes}, now_, packet.direction == flow.initiator, flow.dry_run);
}

}  // namespace idslb
