#include "datapath/tx/rejecter.hpp"

#include "dpdk/mbuf.hpp"
#include "packet/rejection.hpp"

namespace idslb {

void Rejecter::reject(const rte_mbuf* cause, uint8_t port, uint8_t verdict_flags) {
    if ((verdict_flags & (IDSLB_REJECT_SOURCE | IDSLB_REJECT_DESTINATION)) == 0) return;
    if (!context_.queue_map.is_on_a_wire || !context_.settings->enforcing) return;
    ParsedPacket packet;
    context_.settings->parser.parse(frame_of(cause), 0, packet);
    for (const bool to_sender : {true, false}) {
        if ((verdict_flags & (to_sender ? IDSLB_REJECT_SOURCE : IDSLB_REJECT_DESTINATION)) == 0) continue;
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

}  // namespace idslb
