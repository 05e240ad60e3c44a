#include "balance/shedding.hpp"

namespace idslb {
namespace {

// In 32nds of the quota. All shares together leave some room for running flows.
uint32_t size_of(Share share, uint8_t tcp_flags, bool is_first) {
    switch (share) {
        case Share::half_open_tcp:
            // Each step of a handshake has more room than the one before, or a flood would cut off every one.
            if (is_first) return 6;
            if (tcp::is_syn_ack(tcp_flags)) return 8;
            return tcp::is_syn(tcp_flags) ? 7 : 6;
        // Well short of begins_at(), or a flood of fragments alone would have other traffic shed.
        case Share::fragments: return 8;
        case Share::new_udp:
        case Share::other_ip: return 6;
        case Share::not_ip: return 2;
        case Share::none: break;
    }
    return 32;
}

}  // namespace

std::optional<Cause> Shedding::refusal(const QueueLoad& load, const ParsedPacket& packet, Share share,
                                       uint64_t flow_bytes) {
    const bool share_is_full =
        load.in_share >= load.quota * size_of(share, packet.tcp_flags, flow_bytes == 0) / 32;
    if (share_is_full && share == Share::fragments) return Cause::fragment_limit;
    if (share_is_full && load.overloaded) {
        // The sender of a handshake tries again. Anything else would be lost, so the operator's policy
        // decides.
        const bool is_handshake = share == Share::half_open_tcp || tcp::is_syn(packet.tcp_flags);
        return is_handshake ? Cause::opening_limit : Cause::overload;
    }
    if (load.in_flight >= load.quota) return Cause::overload;
    if (flow_bytes > max_flow(load.in_flight, load.quota)) return Cause::shed;
    return std::nullopt;
}

}  // namespace idslb
