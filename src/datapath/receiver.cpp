#include "datapath/receiver.hpp"

namespace idslb {
namespace {

constexpr Nanoseconds end_of_time = UINT64_MAX;

std::vector<Channel> make_channels(const Receiver::Parts& parts) {
    const SharedArea::Shape& shape = parts.shared.shape();
    std::vector<Channel> channels;
    channels.reserve(shape.slots);
    for (unsigned slot = 0; slot < shape.slots; ++slot) {
        channels.emplace_back(parts.shared.channel(slot, parts.thread),
                              parts.shared.memory(slot, parts.thread), shape.quota);
    }
    return channels;
}

void show_counters_to_workers(const Receiver::Parts& parts, const FlowTable& flows) {
    for (unsigned slot = 0; slot < parts.shared.shape().slots; ++slot) {
        idslb_channel& shared = parts.shared.channel(slot, parts.thread);
        shared.flow_counters = reinterpret_cast<const uint8_t*>(&flows[0].counters);
        shared.counter_stride = sizeof(Flow);
        shared.flow_claims = reinterpret_cast<const uint8_t*>(&flows.extra(0)) + offsetof(FlowExtra, claim);
        shared.claim_stride = sizeof(FlowExtra);
    }
}

std::unique_ptr<VerdictFeed> make_verdict_feed(const Receiver::Parts& parts) {
    const auto has_peer = [](const QueuePlan::PortPlan& port) { return port.peer.has_value(); };
    if (!parts.queue_map.is_on_a_wire || std::ranges::none_of(parts.queue_map.ports, has_peer))
        return nullptr;
    const size_t share = max_stored_verdicts / parts.shared.shape().cores;
    return std::make_unique<VerdictFeed>(parts.flow_capacity, std::min<size_t>(share, parts.flow_capacity));
}

}  // namespace

Receiver::Receiver(const Parts& parts, Counters& counters, FreeBatch& free_batch, Transmitter* transmitter,
                   const Nanoseconds& now)
    : flow_memory_("flow-table-" + std::to_string(parts.thread), FlowTable::bytes_for(parts.flow_capacity),
                   parts.node),
      context_{parts.queue_map, counters, &parts.snapshot, now, parts.thread},
      fanout_(parts.copies, parts.thread, parts.settings.balance.seed.value_or(0)),
      news_(parts.shared.shape().cores),
      verdict_feed_(make_verdict_feed(parts)),
      drops_(parts.settings.balance.tunnels, parts.queue_map, news_),
      egress_(parts.thread, parts.queue_map, counters, free_batch, transmitter, fanout_, drops_, now),
      dispatcher_(context_, make_channels(parts)),
      classifier_(context_, flow_memory_.bytes(), parts.flow_capacity, dispatcher_, offload_, egress_,
                  rejecter_, news_, tracer_),
      offload_(context_, flows(), parts.flow_capacity, parts.offload_rings, fanout_),
      verdict_handler_(context_, dispatcher_, classifier_, egress_, rejecter_),
      watchdog_(context_, dispatcher_, verdict_handler_, parts.shared),
      order_(context_, classifier_, parts.settings.balance.handshake_hold),
      duplicates_(parts.settings.duplicate_window, egress_),
      lookup_(context_, classifier_, order_, fanout_, duplicates_),
      handoff_(context_, lookup_, egress_, duplicates_, parts.settings.balance),
      ingress_(context_, lookup_, egress_, fanout_, handoff_),
      pace_(parts.queue_map.devices.front()->pace()),
      holds_bursts_(std::ranges::any_of(
          parts.queue_map.ports, [](const QueuePlan::PortPlan& port) { return port.traits.holds_bursts; })) {
    show_counters_to_workers(parts, flows().table());
    flows().store_verdicts_in(verdict_feed_.get());
}

void Receiver::adopt(const Snapshot& snapshot) {
    context_.settings = &snapshot;
    flows().set_policy(snapshot);
    egress_.enforcing = snapshot.enforcing;
    news_.is_wanted = snapshot.logs_events;
}

bool Receiver::poll() {
    keep_time();
    for (const Packet& packet : offload_.poll()) lookup_.add(packet);
    if (pace_ != nullptr) pace_->note_load(load());
    if (holds_bursts_) hold_bursts_back();
    bool worked = take_in();
    fill_batches();
    lookup_.flush();
    // Holds expire only after the ports were read: if this thread was paused, what they wait for is there.
    const bool draining = !accepting_ && !worked;
    const bool is_stalled = pace_ != nullptr && pace_->is_stalled();
    handoff_.expire(draining || is_stalled ? end_of_time : lookup_.traffic_time);
    order_.expire(draining ? end_of_time : context_.now);
    lookup_.flush();
    dispatcher_.publish();
    worked |= verdict_handler_.poll();
    watchdog_.check();
    flush();
    return worked;
}

// A core whose workers are busy leaves packets in its handoff rings, and so the core that reads the port
// waits too.
void Receiver::hold_bursts_back() {
    const size_t room = dispatcher_.room_of_fullest();
    handoff_.set_room(accepting_ ? room : SIZE_MAX);
    ingress_.set_room(std::min(room, handoff_.room_at_other_cores()));
}

// Lookups overlap only from one burst to the next, and each publishing moves a ring's cache lines between
// cores. So while the ports have more waiting anyway, they are read again first. More rounds would only keep
// more buffers out of the cache.
void Receiver::fill_batches() {
    constexpr unsigned rounds = 2;
    for (unsigned left = rounds; left != 0 && ingress_.is_behind() && !dispatcher_.has_full_batch(); --left)
        take_in();
}

bool Receiver::take_in() {
    bool worked = ingress_.poll_returns() != 0;
    worked |= handoff_.poll();
    worked |= ingress_.poll_ports(accepting_ && !paused_) != 0;
    return worked;
}

PathLoad Receiver::load() const {
    const Counters& counters = context_.counters;
    return {.now = context_.now,
            .awaiting_verdict = dispatcher_.in_flight(),
            .awaiting_inspection = counters.put_in_rings - counters.taken_from_rings,
            .awaiting_copy = fanout_.backlog(),
            .makes_copies = fanout_.is_active(),
            .since_flow_verdict = counters.received[0] - verdict_handler_.received_at_flow_verdict};
}

void Receiver::flush() {
    classifier_.carry_out_flow_effects();
    handoff_.flush();
    dispatcher_.publish();
    egress_.flush();
}

void Receiver::keep_time() {
    if (!context_.queue_map.dates_packets) lookup_.traffic_time = context_.now;
    if (context_.now - last_tick_ < millisecond) return;
    flows().set_time(context_.now, lookup_.traffic_time);
    flows().age(context_.now - last_tick_);
    classifier_.carry_out_flow_effects();
    ingress_.read_wall_clock();
    fanout_.follow_viewers();
    last_tick_ = context_.now;
}

uint64_t Receiver::in_flight() const {
    return verdict_handler_.in_flight() + handoff_.held() + order_.held() + offload_.held();
}

}  // namespace idslb
