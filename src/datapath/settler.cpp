#include "datapath/settler.hpp"

namespace idslb {
namespace {

constexpr unsigned most_verdicts = 4 * burst_size;

}  // namespace

bool Settler::poll() {
    bool worked = false;
    std::erase_if(lender_.awaited(), [&](uint8_t seat) {
        Channel& channel = context_.channels[seat];
        if (channel.state() != Channel::State::cut_off) worked |= collect(channel);
        channel.awaited = channel.loans() != 0;
        return !channel.awaited;
    });
    return worked;
}

bool Settler::collect(Channel& channel) {
    std::array<idslb_verdict, most_verdicts> verdicts;
    const unsigned count = channel.read_verdicts(verdicts.data(), most_verdicts);
    if (count == 0) return false;
    channel.last_progress = context_.now;
    for (const idslb_verdict& verdict : std::span(verdicts.data(), count)) {
        if (!channel.expects(verdict)) [[unlikely]] {
            give_up(channel, Channel::State::cut_off);
            break;
        }
        const Loan& loan = channel.take_oldest();
        if ((loan.flags | verdict.flags | verdict.action) == 0) [[likely]] {
            ++channel.inspected;
            context_.egress.finish(loan.mbuf, loan.port, false, Fate(Outcome::inspected_pass));
        } else {
            settle_unusual(channel, loan, verdict);
        }
    }
    return true;
}

void Settler::settle_unusual(Channel& channel, const Loan& loan, const idslb_verdict& verdict) {
    end_loan(channel, loan);
    if ((loan.flags & (Loan::notice | Loan::settled)) != 0) return;
    ++channel.inspected;
    const bool forwarded = (loan.flags & Loan::forwarded) != 0;
    const bool drop = verdict.action == IDSLB_DROP && context_.ips && !forwarded;
    context_.egress.finish(loan.mbuf, loan.port, forwarded,
                           Fate(drop ? Outcome::inspected_drop : Outcome::inspected_pass));
}

// Undoes what a loan held besides its packet's outcome.
void Settler::end_loan(Channel& channel, const Loan& loan) {
    if ((loan.flags & Loan::fragment) != 0) --channel.fragments;
    if ((loan.flags & Loan::opening) != 0) --channel.openings;
    if ((loan.flags & Loan::settled) != 0) context_.bin.release(loan.mbuf);
}

Fate Settler::fate_without_verdict(Channel& channel, const Loan& loan) {
    channel.count_missed();
    const Fate fate = context_.uninspected(Cause::worker_down);
    if (fate.passes() && context_.flows.still_holds(loan.flow, loan.flow_hash)) {
        context_.note_passed_uninspected(loan.flow, Cause::orphaned);
    }
    return fate;
}

void Settler::give_up(Channel& channel, Channel::State state) {
    channel.set_state(state);
    for (uint32_t age = 0; age < channel.loans(); ++age) {
        Loan& loan = channel.loan(age);
        if ((loan.flags & (Loan::notice | Loan::settled)) != 0) continue;
        loan.flags |= Loan::settled;
        const Fate fate = fate_without_verdict(channel, loan);
        if ((loan.flags & Loan::forwarded) != 0) {
            context_.counters.count(Fate(Outcome::missed, fate.cause()));
        } else if (!context_.ips || !fate.passes()) {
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
