#include "flow/verdict.hpp"

#include <optional>

namespace idslb {
namespace {

FlowVerdict request_of(WorkerAction action) {
    switch (action) {
        case WorkerAction::bypass: return {Action::bypass, Cause::suricata};
        case WorkerAction::shunt: return {Action::bypass, Cause::shunt};
        case WorkerAction::block: return {Action::block, Cause::suricata};
        case WorkerAction::none: break;
    }
    return {};
}

// A timed release silences every party. What no worker would read passes unread meanwhile.
FlowVerdict verdict_under_release(const Flow& flow, const FlowExtra& extra) {
    const FlowVerdict worker = request_of(extra.by_worker);
    if (worker.action == Action::bypass) return worker;
    const bool is_skipped = flow.coverage.state() == Coverage::skipped;
    const bool stays_unread = extra.claim != 0 || (is_skipped && extra.had_drop);
    if (!stays_unread) return {};
    return {Action::bypass, flow.state == FlowState::bypassed ? flow.cause : Cause::operator_order};
}

// Among equals the present cause stays, so that a flow's packets are not counted for two parties in turn.
std::optional<FlowVerdict> first_that_asks(std::span<const FlowVerdict> requests, Action action,
                                           Cause present) {
    std::optional<FlowVerdict> winner;
    for (const FlowVerdict& request : requests) {
        if (request.action != action) continue;
        if (!winner || request.cause == present) winner = request;
    }
    return winner;
}

}  // namespace

FlowVerdict verdict_on(const Flow& flow, const FlowExtra& extra, RuleId order, bool may_block) {
    if (extra.is_released()) return verdict_under_release(flow, extra);

    // A timed order silences the rules.
    if (order == no_rule && flow.cause == Cause::operator_order) order = flow.rule();
    const FlowVerdict by_order{extra.by_order, Cause::operator_order, order};
    const FlowVerdict by_rule{extra.by_rule, Cause::rule, extra.rule};
    const std::array requests{request_of(extra.by_worker),
                              FlowVerdict{extra.by_command, Cause::operator_order},
                              extra.by_order != Action::inspect ? by_order : by_rule};

    // Any block outranks any bypass. Outside ips, one that is left over would only keep the flow from its
    // worker.
    const auto block = first_that_asks(requests, Action::block, flow.cause);
    if (block && may_block) return *block;
    if (const auto bypass = first_that_asks(requests, Action::bypass, flow.cause)) return *bypass;

    // What a signature once dropped, the sender will send again, and a worker in mid-stream might miss it.
    if (may_block && extra.had_drop && flow.coverage.state() == Coverage::skipped)
        return {Action::block, Cause::suricata};
    return {};
}

}  // namespace idslb
