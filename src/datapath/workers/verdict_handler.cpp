#include "datapath/workers/verdict_handler.hpp"
#include "balance/shedding.hpp"
#include "base/hot_loop.hpp"

namespace idslb {
namespace {

constexpr unsigned max_verdicts = 4 * burst_size;

}  // namespace

bool VerdictHandler::poll() {
    bool worked = false;
    for (const uint8_t slot : dispatcher_.awaited()) context_.channels[slot].prefetch_verdicts();
    std::erase_if(dispatcher_.awaited(), [&](uint8_t slot) {
        Channel& channel = context_.channels[slot];
        if (channel.state() != Channel::State::cut_off) worked |= collect(channel);
        channel.awaited = channel.in_flight() != 0;
        return !channel.awaited;
    });
    return worked;
}

// Completes verdicts up to the first that says more than "pass". The channel's place moves once, at
// the end: moved for each packet, it would make each wait for the one before.
IDSLB_HOT_LOOP uint32_t VerdictHandler::pass_plain(Channel& channel, uint32_t most) {
    Egress& egress = context_.egress;
    uint32_t age = 0;
    for (; age < most; ++age) {
        const idslb_verdict verdict = channel.verdict(age);
        const InFlight& held = channel.held(age);
        if (!channel.is_due(verdict, age) || (held.flags | static_cast<uint8_t>(held.shunted_for) |
                                              verdict.flags | verdict.action) != 0) [[unlikely]]
            break;
        egress.finish(held.mbuf, held.port, false, Disposition(Outcome::inspected_pass));
    }
    channel.forget_oldest(age);
    channel.inspected += age;
    return age;
}

bool VerdictHandler::collect(Channel& channel) {
    uint32_t left = std::min(channel.verdicts_waiting(), max_verdicts);
    if (left == 0) return false;
    channel.last_progress = context_.now;
    channel.answered_lately = true;
    for (left -= pass_plain(channel, left); left != 0; left -= 1 + pass_plain(channel, left - 1)) {
        const idslb_verdict verdict = channel.verdict();
        if (!channel.is_due(verdict) || verdict.action > IDSLB_DROP) {
            give_up(channel, Channel::State::cut_off);
            break;
        }
        complete_unusual(channel, channel.take_oldest(), verdict);
    }
    channel.free_verdicts();
    if (const auto wait = channel.finish_timing(context_.now)) context_.counters.verdict_times.add(*wait);
    if (channel.in_flight() <= Shedding::ends_at(channel.quota())) channel.overloaded = false;
    if (channel.state() == Channel::State::frozen && channel.in_flight() == 0)
        channel.set_state(Channel::State::open);
    return true;
}

void VerdictHandler::complete_unusual(Channel& channel, const InFlight& held, const idslb_verdict& verdict) {
    end_flight(channel, held);
    if ((held.flags & (InFlight::notice | InFlight::abandoned)) != 0) return;
    ++channel.inspected;
    const bool forwarded = (held.flags & InFlight::forwarded) != 0;
    const bool drop = verdict.action == IDSLB_DROP && context_.ips && !forwarded;
    const bool concerns_flow = (verdict.flags & (IDSLB_BYPASS_FLOW | IDSLB_BLOCK_FLOW)) != 0 ||
                               (held.shunted_for != Cause::none && !drop);
    const FlowId id = drop || concerns_flow ? flow_of(held) : no_flow;
    if (concerns_flow) received_at_flow_verdict = context_.counters.received[0];
    if (concerns_flow && id != no_flow) exempter_.obey(held, verdict);
    Disposition disposition((held.flags & InFlight::drop_after_log) != 0
                                ? Disposition(Outcome::blocked, Cause::rule)
                                : Disposition(Outcome::inspected_pass));
    if (drop) {
        disposition = disposition_of_drop(id, verdict);
    } else if (concerns_flow && id != no_flow && context_.flows[id].state == FlowState::blocked) {
        disposition =
            context_.flows[id].exempt_disposition();  // Suricata passes a flow that it has let go of unseen
    }
    if (!disposition.passes() && (verdict.flags & (IDSLB_REJECT_SOURCE | IDSLB_REJECT_DESTINATION)) != 0)
        rejecter_.reject(held, verdict.flags);
    const RuleId rule = disposition.outcome() == Outcome::blocked && flow_of(held) != no_flow
                            ? context_.flows[held.flow].rule
                            : no_rule;
    context_.egress.finish(held.mbuf, held.port, forwarded, disposition,
                           {verdict.rule, rule, static_cast<uint8_t>(verdict.reason),
                            static_cast<uint8_t>(&channel - context_.channels.data())});
}

FlowId VerdictHandler::flow_of(const InFlight& held) const {
    return context_.flows.still_holds(held.flow, held.flow_hash) ? held.flow : no_flow;
}

Disposition VerdictHandler::disposition_of_drop(FlowId id, const idslb_verdict& verdict) {
    if (id == no_flow) return Disposition(Outcome::inspected_drop);
    FlowExtra& extra = context_.flows.extra(id);
    const bool whole_flow = (verdict.flags & IDSLB_BLOCK_FLOW) != 0 || verdict.reason == IDSLB_REASON_FLOW;
    if (extra.released && whole_flow) return Disposition(Outcome::bypassed, Cause::operator_order);
    if (whole_flow || verdict.reason == IDSLB_REASON_RULE) extra.had_drop = true;
    return Disposition(Outcome::inspected_drop);
}

// Undoes what a packet in flight held besides its packet's outcome.
void VerdictHandler::end_flight(Channel& channel, const InFlight& held) {
    if ((held.flags & InFlight::fragment) != 0) --channel.fragments;
    if ((held.flags & InFlight::opening) != 0) --channel.openings;
    if ((held.flags & InFlight::abandoned) != 0) context_.free_batch.release(held.mbuf);
    if ((held.flags & InFlight::notice) != 0) context_.flows.release(held.flow);
}

Disposition VerdictHandler::disposition_without_verdict(Channel& channel, const InFlight& held) {
    channel.count_missed();
    if ((held.flags & InFlight::drop_after_log) != 0)
        return context_.egress.enforce(Disposition(Outcome::blocked, Cause::rule));
    const FlowId id = flow_of(held);
    const Disposition disposition = context_.uninspected(Cause::worker_down, id);
    if (disposition.passes() && id != no_flow)
        context_.note_passed_uninspected(
            id, channel.state() == Channel::State::frozen ? Cause::worker_down : Cause::orphaned);
    return disposition;
}

void VerdictHandler::give_up(Channel& channel, Channel::State state) {
    channel.set_state(state);
    for (uint32_t age = 0; age < channel.in_flight(); ++age) {
        InFlight& held = channel.held(age);
        if ((held.flags & (InFlight::notice | InFlight::abandoned)) != 0) continue;
        held.flags |= InFlight::abandoned;
        const Disposition disposition = disposition_without_verdict(channel, held);
        const bool leaves_as_copy =
            (held.flags & InFlight::forwarded) == 0 && context_.ips && disposition.passes();
        if (!disposition.passes()) context_.egress.note_drop(held.mbuf, held.port, disposition, {});
        if (!leaves_as_copy && context_.fanout.is_active())
            context_.fanout.give(held.mbuf, held.port, disposition);
        if ((held.flags & InFlight::forwarded) != 0) {
            context_.counters.count(Disposition(Outcome::missed, disposition.cause()));
        } else if (!leaves_as_copy) {
            context_.counters.count(disposition);
        } else if (rte_mbuf* copy = rte_pktmbuf_copy(held.mbuf, held.mbuf->pool, 0, UINT32_MAX)) {
            context_.egress.finish(copy, held.port, false, disposition);
        } else {
            context_.counters.count(Disposition(Outcome::tx_dropped, Cause::no_mbuf));
        }
    }
}

void VerdictHandler::reclaim(Channel& channel) {
    while (channel.state() != Channel::State::cut_off && collect(channel)) {
    }
    while (channel.in_flight() != 0) {
        const InFlight& held = channel.take_oldest();
        end_flight(channel, held);
        if ((held.flags & (InFlight::notice | InFlight::abandoned)) != 0) continue;
        context_.egress.finish(held.mbuf, held.port, (held.flags & InFlight::forwarded) != 0,
                               disposition_without_verdict(channel, held));
    }
    channel.close();
    // Its rings keep the old verdicts until the next worker comes, so it must not be polled.
    std::erase(dispatcher_.awaited(), static_cast<uint8_t>(&channel - context_.channels.data()));
    channel.awaited = false;
}

uint64_t VerdictHandler::in_flight() const {
    uint64_t total = 0;
    for (Channel& channel : context_.channels) {
        for (uint32_t age = 0; age < channel.in_flight(); ++age) {
            total += (channel.held(age).flags & (InFlight::notice | InFlight::abandoned)) == 0 ? 1 : 0;
        }
    }
    return total;
}

}  // namespace idslb
