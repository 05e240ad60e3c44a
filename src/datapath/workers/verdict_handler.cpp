#include "datapath/workers/verdict_handler.hpp"
#include "base/hot_loop.hpp"
#include "balance/shedding.hpp"

namespace idslb {
namespace {

constexpr unsigned most_verdicts = 4 * burst_size;

}  // namespace

bool Settler::poll() {
    bool worked = false;
    for (const uint8_t seat : lender_.awaited()) context_.channels[seat].prefetch_verdicts();
    std::erase_if(lender_.awaited(), [&](uint8_t seat) {
        Channel& channel = context_.channels[seat];
        if (channel.state() != Channel::State::cut_off) worked |= collect(channel);
        channel.awaited = channel.loans() != 0;
        return !channel.awaited;
    });
    return worked;
}

// Settles verdicts up to the first that says more than "pass". The channel's place moves once, at
// the end: moved for each packet, it would make each wait for the one before.
IDSLB_HOT_LOOP uint32_t Settler::pass_plain(Channel& channel, uint32_t most) {
    Egress& egress = context_.egress;
    uint32_t age = 0;
    for (; age < most; ++age) {
        const idslb_verdict verdict = channel.verdict(age);
        const Loan& loan = channel.loan(age);
        if (!channel.is_due(verdict, age) || (loan.flags | static_cast<uint8_t>(loan.shunted_for) |
                                              verdict.flags | verdict.action) != 0) [[unlikely]]
            break;
        egress.finish(loan.mbuf, loan.port, false, Fate(Outcome::inspected_pass));
    }
    channel.forget_oldest(age);
    channel.inspected += age;
    return age;
}

bool Settler::collect(Channel& channel) {
    uint32_t left = std::min(channel.verdicts_waiting(), most_verdicts);
    if (left == 0) return false;
    channel.last_progress = context_.now;
    channel.answered_lately = true;
    for (left -= pass_plain(channel, left); left != 0; left -= 1 + pass_plain(channel, left - 1)) {
        const idslb_verdict verdict = channel.verdict();
        if (!channel.is_due(verdict) || verdict.action > IDSLB_DROP) {
            give_up(channel, Channel::State::cut_off);
            break;
        }
        settle_unusual(channel, channel.take_oldest(), verdict);
    }
    channel.free_verdicts();
    if (const auto wait = channel.finish_timing(context_.now)) context_.counters.verdict_times.add(*wait);
    if (channel.loans() <= Shedding::ends_at(channel.quota())) channel.overloaded = false;
    if (channel.state() == Channel::State::frozen && channel.loans() == 0)
        channel.set_state(Channel::State::open);
    return true;
}

void Settler::settle_unusual(Channel& channel, const Loan& loan, const idslb_verdict& verdict) {
    end_loan(channel, loan);
    if ((loan.flags & (Loan::notice | Loan::settled)) != 0) return;
    ++channel.inspected;
    const bool forwarded = (loan.flags & Loan::forwarded) != 0;
    const bool drop = verdict.action == IDSLB_DROP && context_.ips && !forwarded;
    const bool concerns_flow = (verdict.flags & (IDSLB_BYPASS_FLOW | IDSLB_BLOCK_FLOW)) != 0 ||
                               (loan.shunted_for != Cause::none && !drop);
    const FlowId id = drop || concerns_flow ? flow_of(loan) : no_flow;
    if (concerns_flow) received_at_flow_verdict = context_.counters.received[0];
    if (concerns_flow && id != no_flow) exempter_.obey(loan, verdict);
    Fate fate((loan.flags & Loan::doomed) != 0 ? Fate(Outcome::blocked, Cause::rule)
                                               : Fate(Outcome::inspected_pass));
    if (drop) {
        fate = fate_of_drop(id, verdict);
    } else if (concerns_flow && id != no_flow && context_.flows[id].state == FlowState::blocked) {
        fate = context_.flows[id].exempt_fate();  // Suricata passes a flow that it has let go of unseen
    }
    if (!fate.passes() && (verdict.flags & (IDSLB_REJECT_SOURCE | IDSLB_REJECT_DESTINATION)) != 0)
        rejecter_.reject(loan, verdict.flags);
    const RuleId rule = fate.outcome() == Outcome::blocked && flow_of(loan) != no_flow
                            ? context_.flows[loan.flow].rule
                            : no_rule;
    context_.egress.finish(loan.mbuf, loan.port, forwarded, fate,
                           {verdict.rule, rule, static_cast<uint8_t>(verdict.reason),
                            static_cast<uint8_t>(&channel - context_.channels.data())});
}

FlowId Settler::flow_of(const Loan& loan) const {
    return context_.flows.still_holds(loan.flow, loan.flow_hash) ? loan.flow : no_flow;
}

Fate Settler::fate_of_drop(FlowId id, const idslb_verdict& verdict) {
    if (id == no_flow) return Fate(Outcome::inspected_drop);
    FlowExtra& extra = context_.flows.extra(id);
    const bool whole_flow = (verdict.flags & IDSLB_BLOCK_FLOW) != 0 || verdict.reason == IDSLB_REASON_FLOW;
    if (extra.released && whole_flow) return Fate(Outcome::bypassed, Cause::operator_order);
    if (whole_flow || verdict.reason == IDSLB_REASON_RULE) extra.had_drop = true;
    return Fate(Outcome::inspected_drop);
}

// Undoes what a loan held besides its packet's outcome.
void Settler::end_loan(Channel& channel, const Loan& loan) {
    if ((loan.flags & Loan::fragment) != 0) --channel.fragments;
    if ((loan.flags & Loan::opening) != 0) --channel.openings;
    if ((loan.flags & Loan::settled) != 0) context_.bin.release(loan.mbuf);
    if ((loan.flags & Loan::notice) != 0) context_.flows.release(loan.flow);
}

Fate Settler::fate_without_verdict(Channel& channel, const Loan& loan) {
    channel.count_missed();
    if ((loan.flags & Loan::doomed) != 0) return context_.egress.enforce(Fate(Outcome::blocked, Cause::rule));
    const FlowId id = flow_of(loan);
    const Fate fate = context_.uninspected(Cause::worker_down, id);
    if (fate.passes() && id != no_flow)
        context_.note_passed_uninspected(
            id, channel.state() == Channel::State::frozen ? Cause::worker_down : Cause::orphaned);
    return fate;
}

void Settler::give_up(Channel& channel, Channel::State state) {
    channel.set_state(state);
    for (uint32_t age = 0; age < channel.loans(); ++age) {
        Loan& loan = channel.loan(age);
        if ((loan.flags & (Loan::notice | Loan::settled)) != 0) continue;
        loan.flags |= Loan::settled;
        const Fate fate = fate_without_verdict(channel, loan);
        const bool leaves_as_copy = (loan.flags & Loan::forwarded) == 0 && context_.ips && fate.passes();
        if (!fate.passes()) context_.egress.note_drop(loan.mbuf, loan.port, fate, {});
        if (!leaves_as_copy && context_.splitter.is_active())
            context_.splitter.give(loan.mbuf, loan.port, fate);
        if ((loan.flags & Loan::forwarded) != 0) {
            context_.counters.count(Fate(Outcome::missed, fate.cause()));
        } else if (!leaves_as_copy) {
            context_.counters.count(fate);
        } else if (rte_mbuf* copy = rte_pktmbuf_copy(loan.mbuf, loan.mbuf->pool, 0, UINT32_MAX)) {
            context_.egress.finish(copy, loan.port, false, fate);
        } else {
            context_.counters.count(Fate(Outcome::tx_dropped, Cause::no_mbuf));
        }
    }
}

void Settler::reclaim(Channel& channel) {
    while (channel.state() != Channel::State::cut_off && collect(channel)) {
    }
    while (channel.loans() != 0) {
        const Loan& loan = channel.take_oldest();
        end_loan(channel, loan);
        if ((loan.flags & (Loan::notice | Loan::settled)) != 0) continue;
        context_.egress.finish(loan.mbuf, loan.port, (loan.flags & Loan::forwarded) != 0,
                               fate_without_verdict(channel, loan));
    }
    channel.close();
    // Its rings keep the old verdicts until the next worker comes, so it must not be polled.
    std::erase(lender_.awaited(), static_cast<uint8_t>(&channel - context_.channels.data()));
    channel.awaited = false;
}

uint64_t Settler::in_flight() const {
    uint64_t total = 0;
    for (Channel& channel : context_.channels) {
        for (uint32_t age = 0; age < channel.loans(); ++age) {
            total += (channel.loan(age).flags & (Loan::notice | Loan::settled)) == 0 ? 1 : 0;
        }
    }
    return total;
}

}  // namespace idslb
