#include "datapath/tx/rejecter.hpp"

#include "dpdk/mbuf.hpp"
#include "packet/rejection.hpp"

namespace idslb {

Rejecter::Rejecter(const RxContext& context, Egress& egress) : context_(context), egress_(egress) {
    const auto sends = [](const QueuePlan::PortPlan& port) { return !port.reject_via.empty(); };
    if (std::ranges::any_of(context.queue_map.ports, sends)) sender_.emplace();
}

void Rejecter::reject(const rte_mbuf* cause, uint8_t port, uint8_t verdict_flags) {
    if ((verdict_flags & (IDSLB_REJECT_SOURCE | IDSLB_REJECT_DESTINATION)) == 0) return;
    if (!context_.queue_map.is_on_a_wire || !context_.settings->enforcing) return;
    ParsedPacket packet;
    context_.settings->parser.parse(frame_of(cause), 0, packet);
    for (const bool to_sender : {true, false}) {
        if ((verdict_flags & (to_sender ? IDSLB_REJECT_SOURCE : IDSLB_REJECT_DESTINATION)) == 0) continue;
        if (!context_.queue_map.forwards) {
            const bool is_sent =
                allowance_.take(context_.now) && send_passively(cause, packet, port, to_sender);
            context_.counters.count(is_sent ? Event::rejects_sent : Event::rejects_unsent);
            continue;
        }
        rte_mbuf* mbuf = allowance_.take(context_.now) ? rte_pktmbuf_alloc(cause->pool) : nullptr;
        const size_t length =
            mbuf == nullptr
                ? 0
                : write_rejection(frame_of(cause), packet, to_sender,
                                  std::span<uint8_t, max_rejection>(data_of(mbuf), max_rejection));
        // To leave by a port, a packet is sent as if it had come in by the peer.
        send(mbuf, length, to_sender ? *context_.queue_map.ports[port].peer : port);
    }
}

void Rejecter::probe(const rte_mbuf* cause, uint8_t port) {
    if (!context_.queue_map.is_on_a_wire || !context_.settings->enforcing) return;
    rte_mbuf* mbuf = probe_allowance_.take(context_.now) ? rte_pktmbuf_alloc(cause->pool) : nullptr;
    if (mbuf == nullptr) return send(mbuf, 0, port);
    ParsedPacket packet;
    context_.settings->parser.parse(frame_of(cause), 0, packet);
    const std::span<uint8_t, max_rejection> room(data_of(mbuf), max_rejection);
    send(mbuf, write_probe(frame_of(cause), packet, room), port);
}

// With no length, it only counts the packet as unsent.
void Rejecter::send(rte_mbuf* mbuf, size_t length, uint8_t as_from_port) {
    if (length != 0) set_length(mbuf, length);
    if (length != 0 && egress_.send_own(mbuf, as_from_port)) return;
    rte_pktmbuf_free(mbuf);
    context_.counters.count(Event::rejects_unsent);
}

bool Rejecter::send_passively(const rte_mbuf* cause, const ParsedPacket& packet, uint8_t port,
                              bool to_sender) {
    const std::string& device = context_.queue_map.ports[port].reject_via;
    if (!sender_ || device.empty()) return false;
    std::array<uint8_t, max_rejection> frame{};
    const size_t length = write_rejection(frame_of(cause), packet, to_sender, frame, true);
    return length != 0 && sender_->send(device, std::span(frame).first(length), packet.ip_offset);
}

}  // namespace idslb
