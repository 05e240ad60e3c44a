#pragma once

#include "base/token_bucket.hpp"
#include "datapath/rx_context.hpp"
#include "datapath/tx/egress.hpp"

namespace idslb {

// Sends what Suricata's reject rules ask for. These packets were never received, so they have no outcome.
class Rejecter {
public:
    Rejecter(const RxContext& context, Egress& egress) : context_(context), egress_(egress) {}

    void reject(const rte_mbuf* cause, uint8_t port, uint8_t verdict_flags);

private:
    const RxContext& context_;
    Egress& egress_;
    TokenBucket allowance_{10'000, 256};
};

}  // namespace idslb
