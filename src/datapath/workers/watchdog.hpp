#pragma once

#include "datapath/workers/shared_area.hpp"
#include "datapath/workers/verdict_handler.hpp"

namespace idslb {

// Gives up on workers that hold loans and have died or frozen.
class Watchdog {
public:
    Watchdog(RxContext& context, Lender& lender, Settler& settler, const SharedArea& shared)
        : context_(context), lender_(lender), settler_(settler), shared_(shared) {}

    // Call just after verdicts were read.
    void check() {
        if (context_.now - last_check_ >= millisecond) check_seats();
    }

private:
    void check_seats();

    RxContext& context_;
    Lender& lender_;
    Settler& settler_;
    const SharedArea& shared_;
    Nanoseconds last_check_ = 0;
};

}  // namespace idslb
