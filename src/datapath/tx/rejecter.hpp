#pragma once

#include "base/token_bucket.hpp"
#include "datapath/rx_context.hpp"
#include "datapath/tx/egress.hpp"
#include "dpdk/reject_sender.hpp"

namespace idslb {

// Sends what Suricata's reject rules ask for, and the probes of a shared link. These packets were never
// received, so they have no outcome.
class Rejecter {
public:
    Rejecter(const RxContext& context, Egress& egress);

    void reject(const rte_mbuf* cause, uint8_t port, uint8_t verdict_flags);
    void probe(const rte_mbuf* cause, uint8_t port);

private:
    void send(rte_mbuf* mbuf, size_t length, uint8_t as_from_port);
    bool send_passively(const rte_mbuf* cause, const ParsedPacket& packet, uint8_t port, bool to_sender);

    const RxContext& context_;
    Egress& egress_;
    std::optional<RejectSender> sender_;  // in ids
    TokenBucket allowance_{10'000, 256};
    TokenBucket probe_allowance_{10'000, 256};
};

}  // namespace idslb
