#include "datapath/workers/dispatcher.hpp"
#include "balance/shedding.hpp"
#include "packet/congestion_mark.hpp"

namespace idslb {

Dispatcher::Dispatcher(const RxContext& context, std::vector<Channel> channels)
    : context_(context), channels_(std::move(channels)) {
    awaited_.reserve(channels_.size());
}

// Hashing again spreads an unfit worker's share evenly over all groups, and moves nobody else's.
template <typename Test>
std::optional<uint8_t> Dispatcher::find_slot(const ParsedPacket& packet, Test fits) const {
    constexpr unsigned further_hashes = 4;
    const Snapshot& settings = *context_.settings;
    const WorkerGroups& groups = *settings.groups[packet.key.link()];
    uint64_t hash = settings.placement(packet.key, packet.ipv6);
    if (const uint8_t slot = settings.slots[groups.first_choice(packet, hash)]; fits(channels_[slot]))
        return slot;
    for (unsigned tried = 0; tried < further_hashes; ++tried) {
        hash = settings.placement.next(hash);
        if (const uint8_t slot = settings.slots[groups.in_any_group(hash)]; fits(channels_[slot]))
            return slot;
    }
    size_t worker = settings.placement.next(hash) % settings.slots.size();
    for (size_t tried = 0; tried < settings.slots.size(); ++tried) {
        if (fits(channels_[settings.slots[worker]])) return settings.slots[worker];
        if (++worker == settings.slots.size()) worker = 0;
    }
    return std::nullopt;
}

uint8_t Dispatcher::choose_slot(const ParsedPacket& packet, bool with_room) const {
    const auto has_room = [](const Channel& channel) {
        return channel.below_watermark() && !channel.overloaded;
    };
    const auto keeps_up = [&](const Channel& channel) {
        if (!has_room(channel)) return false;
        if (channel.in_flight() >= Shedding::spills_at(channel.quota())) return false;
        return !channel.fair_queue.is_delayed(context_.now);
    };
    const auto is_open = [](const Channel& channel) { return channel.is_open(); };

    // Anyone can work out which core owns an address pair, and so aim at one group. New flows therefore
    // leave a worker of it before any flow is slowed or shed there.
    if (with_room && context_.settings->groups[packet.key.link()]->are_several()) {
        if (const auto slot = find_slot(packet, keeps_up)) return *slot;
    }
    if (with_room) {
        if (const auto slot = find_slot(packet, has_room)) return *slot;
    }
    if (const auto slot = find_slot(packet, is_open)) return *slot;
    // No worker is there, so the first choice counts the packet as missed.
    return *find_slot(packet, [](const Channel&) { return true; });
}

std::optional<Cause> Dispatcher::find_shortage(Channel& channel, const Packet& packet, Share share,
                                               const DispatchOptions& options) {
    if (!channel.is_open()) return Cause::worker_down;
    if (context_.queue_map.is_paced)
        return channel.has_room() ? std::nullopt : std::optional(Cause::overload);
    channel.overloaded |= channel.in_flight() >= Shedding::begins_at(channel.quota());
    const QueueLoad load{channel.in_flight(), channel.quota(), channel.in_share(share), channel.overloaded};
    const bool is_first = options.flow_bytes <= packet.length;
    if (const auto refusal = Shedding::refusal(load, packet.parsed, share, is_first ? 0 : options.flow_bytes))
        return refusal;
    return context_.settings->slows_senders() ? slow_sender(channel, packet, options.flow) : std::nullopt;
}

std::optional<Cause> Dispatcher::slow_sender(Channel& channel, const Packet& packet, FlowRef flow) {
    const bool is_tcp = packet.parsed.key.is_tcp();
    if (!channel.fair_queue.is_congested() || flow.id == no_flow || packet.forwarded ||
        (is_tcp && packet.parsed.payload_length == 0))
        return std::nullopt;
    const auto advice =
        channel.fair_queue.judge(static_cast<uint32_t>(flow.hash), is_tcp, channel.in_flight(), context_.now);
    if (advice == FairQueue::Advice::take) return std::nullopt;
    if (advice == FairQueue::Advice::refuse) return is_tcp ? Cause::slowed : Cause::shed;
    if (!mark_congestion({data_of(packet.mbuf), packet.length}, packet.parsed))
        return is_tcp ? std::optional(Cause::slowed) : std::nullopt;
    context_.counters.count(Event::congestion_marks);
    return std::nullopt;
}

DispatchResult Dispatcher::dispatch(uint8_t slot, const Packet& packet, const DispatchOptions& options) {
    Channel& channel = channels_[slot];
    const bool fragment = packet.parsed.has(ParsedPacket::fragmented);
    const Share share = fragment ? Share::fragments : options.share;
    if (const auto shortage = find_shortage(channel, packet, share, options)) {
        channel.count_missed();
        return {shortage};
    }
    InFlight record = record_for(packet, options.flow, share);
    if (options.drop_after_log) record.flags |= InFlight::drop_after_log;
    if (options.is_traced) record.flags |= InFlight::traced;
    if (channel.fair_queue.is_congested() && record.flow != no_flow &&
        channel.fair_queue.enter(record.flow_hash))
        record.flags |= InFlight::in_fair_queue;
    record.shunted_for = options.shunted_for;

    // With nothing exempt here, a worker is left to behave as it would alone.
    const bool may_open =
        flow_id_mask() == 0 || !context_.settings->rules.is_empty() || (options.flags & IDSLB_PICK_UP) != 0;
    if (fragment) record.flags |= InFlight::fragment;
    const FlowId shown = fragment                             ? no_flow
                         : options.shunted_for != Cause::none ? options.flow.id
                                                              : options.flow.id | flow_id_mask();
    const uint32_t sequence = channel.next_sequence();
    channel.show_inner(packet.parsed);
    enqueue(slot, descriptor_for(packet, shown, may_open ? options.flags : options.flags & ~IDSLB_OPENS),
            record);
    return {std::nullopt, sequence};
}

bool Dispatcher::announce_end(uint8_t slot, FlowId flow) {
    if (!channels_[slot].below_watermark()) return false;
    ++channels_[slot].non_packet_records;
    enqueue(slot, {nullptr, 0, 0, 0, flow, IDSLB_FLOW_ENDED, 0, 0, 0, 0},
            {nullptr, flow, 0, 0, InFlight::notice});
    return true;
}

void Dispatcher::enqueue(uint8_t slot, const idslb_descriptor& descriptor, const InFlight& record) {
    if (!channels_[slot].awaited) await(slot);
    channels_[slot].enqueue(descriptor, record);
}

void Dispatcher::await(uint8_t slot) {
    Channel& channel = channels_[slot];
    channel.awaited = true;
    channel.last_progress = context_.now;
    awaited_.push_back(slot);
}

void Dispatcher::disown(uint8_t slot, FlowId flow) {
    Channel& channel = channels_[slot];
    for (uint32_t age = 0; age < channel.in_flight(); ++age) {
        if (channel.record(age).flow == flow) channel.record(age).flow = no_flow;
    }
}

bool Dispatcher::has_full_batch() const {
    return std::ranges::any_of(awaited_, [this](uint8_t slot) {
        const Channel& channel = channels_[slot];
        return channel.unpublished() >= std::min(2 * burst_size, channel.quota() / 8);
    });
}

void Dispatcher::publish() {
    for (const uint8_t slot : awaited_) {
        Channel& channel = channels_[slot];
        if (channel.unpublished() == 0) continue;
        channel.start_timing(context_.now);
        channel.publish();
    }
}

// A frozen worker may only have stalled, as on a slow disk. One that is gone or hung is not waited for.
uint32_t Dispatcher::room_of_fullest() const {
    uint32_t room = UINT32_MAX;
    for (const Channel& channel : channels_) {
        const bool is_hung = context_.now - channel.last_progress >= context_.settings->failure.hung_timeout;
        if (channel.state() == Channel::State::frozen && !is_hung) return 0;
        const uint32_t limit = Shedding::waits_at(channel.quota());
        if (channel.is_open()) room = std::min(room, limit - std::min(limit, channel.in_flight()));
    }
    return room;
}

uint32_t Dispatcher::in_flight() const {
    uint32_t total = 0;
    for (const uint8_t slot : awaited_) total += channels_[slot].in_flight();
    return total;
}

}  // namespace idslb
