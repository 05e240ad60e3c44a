#include "datapath/workers/dispatcher.hpp"
#include "balance/shedding.hpp"

namespace idslb {
namespace {

Shedding::Opening step_of(uint8_t tcp_flags, bool is_first) {
    if (is_first) return Shedding::Opening::first_try;
    if (tcp::is_syn_ack(tcp_flags)) return Shedding::Opening::answer;
    return tcp::is_syn(tcp_flags) ? Shedding::Opening::next_try : Shedding::Opening::first_try;
}

}  // namespace

Lender::Lender(RxContext& context) : context_(context) {
    awaited_.reserve(context.channels.size());
}

// Hashing again spreads an unfit worker's share evenly, and moves nobody else's.
template <typename Test>
std::optional<uint8_t> Lender::find_seat(const ParsedPacket& packet, Test fits) const {
    constexpr unsigned hashes = 5;
    const Snapshot& settings = *context_.settings;
    const BucketTable& buckets = *settings.buckets[packet.key.link()];
    uint64_t hash = settings.placement(packet.key, packet.ipv6);
    for (unsigned tried = 0; tried < hashes; ++tried, hash = settings.placement.next(hash)) {
        if (const uint8_t seat = settings.seats[buckets.worker(hash)]; fits(context_.channels[seat]))
            return seat;
    }
    for (size_t tried = 0, at = hash % settings.seats.size(); tried < settings.seats.size(); ++tried) {
        if (fits(context_.channels[settings.seats[at]])) return settings.seats[at];
        if (++at == settings.seats.size()) at = 0;
    }
    return std::nullopt;
}

uint8_t Lender::choose_seat(const ParsedPacket& packet) const {
    if (const auto seat = find_seat(packet, [](const Channel& channel) { return channel.is_open(); }))
        return *seat;
    return *find_seat(packet, [](const Channel&) { return true; });
}

uint8_t Lender::choose_seat_with_room(const ParsedPacket& packet) const {
    const auto seat = find_seat(packet, [](const Channel& channel) {
        return channel.is_open() && !channel.overloaded &&
               channel.loans() < Shedding::begins_at(channel.quota());
    });
    return seat ? *seat : choose_seat(packet);
}

std::optional<Cause> Lender::find_shortage(Channel& channel, const Packet& packet, const Terms& terms) const {
    const uint32_t quota = channel.quota();
    if (!channel.is_open()) return Cause::worker_down;
    if (context_.wiring.replay) return channel.has_room() ? std::nullopt : std::optional(Cause::overload);
    channel.overloaded |= channel.loans() >= Shedding::begins_at(quota);
    if (packet.parsed.has(ParsedPacket::fragmented) && channel.fragments >= Shedding::most_fragments(quota))
        return Cause::fragment_limit;
    const bool is_first = terms.flow_bytes <= packet.length;
    if (terms.opening && channel.overloaded &&
        channel.openings >= Shedding::most_openings(quota, step_of(packet.parsed.tcp_flags, is_first))) {
        // A TCP sender tries again. Anything else would be lost, so the operator's policy decides.
        return packet.parsed.key.is_tcp() ? Cause::opening_limit : Cause::overload;
    }
    if (!channel.has_room()) return Cause::overload;
    if (!is_first && terms.flow_bytes > Shedding::longest_flow(channel.loans(), quota)) return Cause::shed;
    return std::nullopt;
}

std::optional<Cause> Lender::try_to_lend(uint8_t seat, const Packet& packet, const Terms& terms) {
    Channel& channel = context_.channels[seat];
    if (const auto shortage = find_shortage(channel, packet, terms)) {
        channel.count_missed();
        return shortage;
    }
    const bool fragment = packet.parsed.has(ParsedPacket::fragmented);
    channel.fragments += fragment ? 1 : 0;
    channel.openings += terms.opening ? 1 : 0;
    Loan loan = loan_for(packet, terms.flow, terms.flow_hash);
    loan.flags |= (fragment ? Loan::fragment : 0) | (terms.opening ? Loan::opening : 0) |
                  (terms.doomed ? Loan::doomed : 0);
    loan.shunted_for = terms.shunted_for;

    // With nothing exempt here, a worker is left to behave as it would alone.
    const bool exempts = context_.hidden_flow == 0 || !context_.settings->rules.is_empty();
    const FlowId shown = fragment                           ? no_flow
                         : terms.shunted_for != Cause::none ? terms.flow
                                                            : terms.flow | context_.hidden_flow;
    lend(seat, descriptor_for(packet, shown, exempts ? terms.flags : terms.flags & ~IDSLB_OPENS), loan);
    return std::nullopt;
}

void Lender::await(uint8_t seat) {
    Channel& channel = context_.channels[seat];
    channel.awaited = true;
    channel.last_progress = context_.now;
    awaited_.push_back(seat);
}

void Lender::disown(uint8_t seat, FlowId flow) {
    Channel& channel = context_.channels[seat];
    for (uint32_t age = 0; age < channel.loans(); ++age) {
        if (channel.loan(age).flow == flow) channel.loan(age).flow = no_flow;
    }
}

void Lender::publish() {
    for (const uint8_t seat : awaited_) {
        Channel& channel = context_.channels[seat];
        if (!channel.has_unpublished()) continue;
        channel.start_timing(context_.now);
        channel.publish();
    }
}

uint32_t Lender::loans() const {
    uint32_t total = 0;
    for (const uint8_t seat : awaited_) total += context_.channels[seat].loans();
    return total;
}

}  // namespace idslb
