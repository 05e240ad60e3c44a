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
        if (length != 0) set_length(mbuf, length);
        // To leave by a port, a packet is sent as if it had come in by the peer.
        if (length != 0 && egress_.send_own(mbuf, to_sender ? *context_.queue_map.ports[port].peer : port))
            continue;
        rte_pktmbuf_free(mbuf);
        context_.counters.count(Event::rejects_unsent);
    }
}

}  // namespace idslb
