#include "daemon/commands/trace.hpp"

#include "api/flow_json.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "base/time_text.hpp"
#include "base/units.hpp"
#include "daemon/commands/listing_names.hpp"

namespace idslb {
namespace {

std::string letters_of(uint8_t tcp_flags) {
    constexpr std::string_view letters = "FSRPAUEC";
    std::string text;
    for (size_t bit = 0; bit < letters.size(); ++bit) {
        if ((tcp_flags >> bit & 1) != 0) text += letters[bit];
    }
    return text;
}

Json describe_state(const Flow& flow) {
    return {{"state", flow_state_names.at(static_cast<size_t>(flow.state))},
            {"connection", Connection::state_names.at(flow.connection.state())},
            {"coverage", Coverage::state_names.at(flow.coverage.state())}};
}

Json describe_worker(const ListingNames& names, uint8_t slot) {
    const auto worker = names.workers.find(slot);
    return {{"instance", names.last_instances[slot]},
            {"thread", worker != names.workers.end() ? Json(worker->second.thread) : Json()}};
}

Json describe_verdict(const idslb_verdict& verdict) {
    const bool drops = verdict.action == IDSLB_DROP;
    Json whole_flow;
    if ((verdict.flags & IDSLB_BYPASS_FLOW) != 0) whole_flow = "bypass";
    if ((verdict.flags & IDSLB_BLOCK_FLOW) != 0) whole_flow = "block";
    return {{"action", drops ? "drop" : "pass"},
            {"reason", drops ? Json(name_of_drop_reason(verdict.reason)) : Json()},
            {"signature_id", verdict.rule != 0 ? Json(verdict.rule) : Json()},
            {"flow", whole_flow}};
}

Json describe_traced(const ListingNames& names, const TracedPacket& packet, bool enforcing) {
    Json entry{{"time", format_time(packet.time)}, {"port", names.settings.ports[packet.port].name}};
    entry.update(describe_flow(packet.name, packet.sender));
    Json steps = Json::array();
    for (const FlowSteps::Step& step : packet.steps.all())
        steps.push_back(
            {{"machine", step.machine}, {"from", step.from}, {"event", step.event}, {"to", step.to}});
    entry.update({{"length", packet.length},
                  {"tcp_flags", packet.name.key.is_tcp() ? Json(letters_of(packet.tcp_flags)) : Json()},
                  {"flow", packet.flow ? describe_state(*packet.flow) : Json()},
                  {"steps", steps},
                  {"rule", names.rule(packet.rule)},
                  {"worker", packet.slot ? describe_worker(names, *packet.slot) : Json()},
                  {"verdict", packet.verdict ? describe_verdict(*packet.verdict) : Json()},
                  {"outcome", nullptr},
                  {"cause", nullptr}});
    if (!packet.disposition) return entry;
    const Disposition disposition = enforcing ? *packet.disposition : packet.disposition->unenforced();
    entry["outcome"] = outcome_names.at(static_cast<size_t>(disposition.outcome()));
    if (disposition.cause() != Cause::none)
        entry["cause"] = cause_names.at(static_cast<size_t>(disposition.cause()));
    return entry;
}

}  // namespace

Trace::Trace(CommandTable& table, EventLoop& loop, const Parts& parts) : loop_(loop), parts_(parts) {
    table.add("trace", [this](const Json& request, const Reply& reply) { take(request, reply); });
}

void Trace::take(const Json& request, const Reply& reply) {
    if (operand_of(request).empty()) throw InputError("the filter cannot be used: it is blank");
    const auto limit = parse_number<size_t>(request.value("limit", "100"));
    if (!limit || *limit == 0 || *limit > max_packets)
        throw InputError(fmt::format("--limit must be 1 to {}", max_packets));
    const Nanoseconds time = duration_of(request, "for").value_or(default_time);
    if (time > max_time) throw InputError("--for can be up to " + format_duration(max_time));
    with_filter(parts_.background, request, reply,
                [this, limit = *limit, time, reply](const std::optional<Filter>& filter) {
                    start(*filter, limit, time, reply);
                });
}

void Trace::start(const Filter& filter, size_t limit, Nanoseconds time, const Reply& reply) {
    finish();
    parts_.datapath.start_trace(filter, limit);
    running_ = {limit, monotonic_time() + time, reply};
    checking_ = loop_.every(20 * millisecond, [this] { check(); });
}

void Trace::check() {
    const Nanoseconds now = monotonic_time();
    if (now >= running_->until) return finish();
    const Datapath::TraceProgress progress = parts_.datapath.trace_progress();
    if (progress.packets < running_->limit) return;
    if (progress.in_flight == 0) return finish();
    // The last packets still have their verdicts to come, unless their worker hangs.
    running_->until = std::min(running_->until, now + 2 * second);
}

void Trace::finish() {
    if (!running_) return;
    const Running ended = *std::exchange(running_, std::nullopt);
    std::vector<TracedPacket> traced = parts_.datapath.stop_trace();
    if (traced.size() > ended.limit) traced.resize(ended.limit);
    const ListingNames names(parts_.settings, parts_.datapath, parts_.registry);
    Json packets = Json::array();
    for (const TracedPacket& packet : traced)
        packets.push_back(describe_traced(names, packet, parts_.datapath.snapshot().enforcing));
    ended.reply({{"packets", std::move(packets)}});
    checking_.reset();
}

}  // namespace idslb
