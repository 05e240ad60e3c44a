#pragma once

#include "base/token_bucket.hpp"
#include "datapath/rx_context.hpp"

namespace idslb {

// Sends what Suricata's reject rules ask for. These packets were never received, so they have no outcome.
class Rejecter {
public:
    explicit Rejecter(RxContext& context) : context_(context) {}

    void reject(const InFlight& held, uint8_t verdict_flags);

private:
    RxContext& context_;
    TokenBucket allowance_{10'000, 256};
};

}  // namespace idslb
