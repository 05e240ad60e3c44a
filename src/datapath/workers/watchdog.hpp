#pragma once

#include "datapath/workers/shared_area.hpp"
#include "datapath/workers/verdict_handler.hpp"

namespace idslb {

// Gives up on workers that hold packets in flight and have died or frozen.
class Watchdog {
public:
    Watchdog(const RxContext& context, Dispatcher& dispatcher, VerdictHandler& verdict_handler,
             const SharedArea& shared)
        : context_(context), dispatcher_(dispatcher), verdict_handler_(verdict_handler), shared_(shared) {}

    // Call just after verdicts were read.
    void check() {
        if (context_.now - last_check_ >= millisecond) check_slots();
    }

private:
    void check_slots();

    const RxContext& context_;
    Dispatcher& dispatcher_;
    VerdictHandler& verdict_handler_;
    const SharedArea& shared_;
    Nanoseconds last_check_ = 0;
};

}  // namespace idslb
