#include "datapath/workers/verdict_handler.hpp"
#include "balance/shedding.hpp"
#include "base/hot_loop.hpp"

namespace idslb {
namespace {

constexpr unsigned max_verdicts = 8 * burst_size;

}  // namespace

bool VerdictHandler::poll() {
    bool worked = false;
    for (const uint8_t slot : dispatcher_.awaited()) dispatcher_.channels()[slot].prefetch_answers();
    std::erase_if(dispatcher_.awaited(), [&](uint8_t slot) {
        Channel& channel = dispatcher_.channels()[slot];
        if (channel.state() != Channel::State::cut_off) worked |= collect(channel);
        channel.awaited = channel.in_flight() != 0;
        return !channel.awaited;
    });
    return worked;
}

// Sends on the oldest packets, while they have passed and need nothing else. The channel's place moves once,
// at the end: moved for each packet, it would make each wait for the one before.
IDSLB_HOT_LOOP uint32_t VerdictHandler::pass_plain(Channel& channel, uint32_t most) {
    Egress& egress = egress_;
    const uint32_t passed = std::min(channel.plain_passes(), most);
    uint32_t age = 0;
    for (; age < passed; ++age) {
        const InFlight& record = channel.record(age);
        if (record.flags != 0 || record.shunted_for != Cause::none) [[unlikely]]
            break;
        __builtin_prefetch(record.mbuf, 1);  // TX needs it, and it may have left the cache during the wait
        --channel.in_share(record.share);
        egress.finish(record.mbuf, record.port, false, Disposition(Outcome::inspected_pass));
    }
    channel.forget_oldest(age);
    channel.inspected += age;
    return age;
}

bool VerdictHandler::collect(Channel& channel) {
    uint32_t left = std::min(channel.read_answers(), max_verdicts);
    if (left == 0) return false;
    context_.counters.packets_and_verdicts += left;
    channel.last_progress = context_.now;
    channel.answered_lately = true;
    const bool is_probe = channel.awaits_only_a_notice();
    while (left != 0) {
        left -= pass_plain(channel, left);
        if (left == 0) break;
        const std::optional<idslb_verdict> verdict = channel.take_verdict();
        if (!verdict) {
            give_up(channel, Channel::State::cut_off);
            break;
        }
        complete_unusual(channel, channel.take_oldest(), *verdict);
        --left;
    }
    if (const auto timing = channel.finish_timing(context_.now)) {
        if (!is_probe) context_.counters.verdict_times.add(timing->wait);
        channel.fair_queue.note_wait(context_.settings->slows_senders() ? timing->wait : 0, timing->backlog,
                                     context_.now);
        channel.follow_congestion();
    }
    if (channel.in_flight() == 0) channel.fair_queue.note_empty();
    if (channel.in_flight() <= Shedding::ends_at(channel.quota())) channel.overloaded = false;
    if (channel.state() == Channel::State::frozen && channel.in_flight() == 0)
        channel.set_state(Channel::State::open);
    return true;
}

void VerdictHandler::complete_unusual(Channel& channel, const InFlight& record,
                                      const idslb_verdict& verdict) {
    end_flight(channel, record);
    if (record.has(InFlight::abandoned)) return flows_.take_late_verdict(record, verdict);
    if (record.has(InFlight::notice)) return;
    ++channel.inspected;
    if (record.shunted_for != Cause::none || (verdict.flags & (IDSLB_BYPASS_FLOW | IDSLB_BLOCK_FLOW)) != 0)
        received_at_flow_verdict = context_.counters.received[0];
    const Effects effects = flows_.take_verdict(record, verdict);
    // A sensor that only listens drops nothing, and sends its resets all the same.
    if (!effects.disposition.passes() || !context_.queue_map.forwards)
        rejecter_.reject(record.mbuf, record.port, verdict.flags);
    const bool drops = verdict.action == IDSLB_DROP;
    if (!drops && verdict.rule != 0 && effects.disposition.passes())
        egress_.note_allowed(record.mbuf, record.port, verdict.rule);
    egress_.finish(
        record.mbuf, record.port, record.has(InFlight::forwarded), effects.disposition,
        {drops ? verdict.rule : 0, effects.rule, static_cast<uint8_t>(verdict.reason), slot_of(channel)});
}

// Undoes what a record held besides its packet's outcome.
void VerdictHandler::end_flight(Channel& channel, const InFlight& record) {
    --channel.in_share(record.share);
    if (record.has(InFlight::notice | InFlight::abandoned)) --channel.non_packet_records;
    if (record.has(InFlight::abandoned)) egress_.release(record.mbuf);
    if (record.has(InFlight::in_fair_queue)) channel.fair_queue.leave(record.flow_hash);
    if (record.has(InFlight::notice) && record.flow != no_flow) flows_.flows().on_totals_read(record.flow);
}

Disposition VerdictHandler::disposition_without_verdict(Channel& channel, const InFlight& record) {
    channel.count_missed();
    return flows_.take_no_verdict(record, channel.state() == Channel::State::frozen);
}

void VerdictHandler::give_up(Channel& channel, Channel::State state) {
    channel.set_state(state);
    for (uint32_t age = 0; age < channel.in_flight(); ++age) {
        InFlight& record = channel.record(age);
        if (record.has(InFlight::notice | InFlight::abandoned)) continue;
        record.flags |= InFlight::abandoned;
        ++channel.non_packet_records;
        egress_.finish_as_copy(record.mbuf, record.port, record.has(InFlight::forwarded),
                               disposition_without_verdict(channel, record));
    }
}

void VerdictHandler::reclaim(Channel& channel) {
    while (channel.state() != Channel::State::cut_off && collect(channel)) {
    }
    while (channel.in_flight() != 0) {
        const InFlight& record = channel.take_oldest();
        end_flight(channel, record);
        if (record.has(InFlight::notice | InFlight::abandoned)) continue;
        egress_.finish(record.mbuf, record.port, record.has(InFlight::forwarded),
                       disposition_without_verdict(channel, record));
    }
    channel.close();
    // Its memory keeps the old answers until the next worker comes, so it must not be polled.
    std::erase(dispatcher_.awaited(), slot_of(channel));
    channel.awaited = false;
}

uint64_t VerdictHandler::in_flight() const {
    uint64_t total = 0;
    for (const Channel& channel : dispatcher_.channels())
        total += channel.in_flight() - channel.non_packet_records;
    return total;
}

}  // namespace idslb
