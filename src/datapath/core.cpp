#include "datapath/core.hpp"

#include <pthread.h>
#include <rte_launch.h>

#include "base/race_notes.hpp"
#include "client/backoff.h"

namespace idslb {

Core::Core(const ThreadPlan& plan, const Receiver::Parts& parts, Idling idling)
    : index_(parts.thread), idling_(idling) {
    if (plan.transmits)
        transmitter_ = std::make_unique<Transmitter>(index_, parts.queue_map, counters_, free_batch_);
    if (plan.receives)
        receiver_ = std::make_unique<Receiver>(parts, counters_, free_batch_, transmitter_.get(), now_);
}

void Core::halt() {
    stop_ = true;
    if (!std::exchange(launched_, false)) return;
    rte_eal_wait_lcore(index_ + 1U);
    note_acquire(this);  // EAL has waited for the thread's function to return
}

void Core::launch() {
    const auto entry = [](void* core) {
        static_cast<Core*>(core)->run();
        note_release(core);
        return 0;
    };
    if (rte_eal_remote_launch(entry, this, index_ + 1U) != 0)
        throw std::runtime_error("cannot start a packet thread");
    launched_ = true;
}

void Core::run() {
    const std::string role = std::string(receiver_ ? "rx" : "") + (transmitter_ ? "tx" : "");
    pthread_setname_np(pthread_self(), ("idslb-" + role + std::to_string(index_)).c_str());
    idslb_meter meter{};
    now_ = monotonic_time();
    idslb_start_meter(&meter, &load_, now_, read_clock(CLOCK_THREAD_CPUTIME_ID));
    unsigned empty_polls = 0;
    while (!stop_.load(std::memory_order_relaxed)) {
        const uint32_t packets = make_pass();
        now_ = idslb_end_lap(&meter, packets);
        empty_polls = packets != 0 ? 0 : std::min(empty_polls + 1, 1U << 30);
        if (packets != 0) continue;
        idling_ == Idling::sleeps ? idslb_back_off_crowded(empty_polls)
                                  : idslb_back_off(idling_ == Idling::polls ? 0 : empty_polls);
        now_ = idslb_end_lap(&meter, IDSLB_REST);
    }
}

// Returns how many packets and verdicts it took in, and at least 1 if there was work.
uint32_t Core::make_pass() {
    const auto taken = [this] { return counters_.packets_and_verdicts + counters_.taken_from_rings; };
    const uint64_t before = taken();
    if (const Call* call = call_.load(std::memory_order_acquire)) [[unlikely]] {
        (*call)(*this);
        if (receiver_) receiver_->flush();
        call_.store(nullptr, std::memory_order_release);
    }
    bool worked = receiver_ && receiver_->poll();
    worked |= transmitter_ && transmitter_->poll(now_);
    free_batch_.empty();
    return worked ? std::max(static_cast<uint32_t>(taken() - before), 1U) : 0;
}

void Core::await_call() const {
    while (call_.load(std::memory_order_acquire) != nullptr) sleep_for(20 * microsecond);
}

uint64_t Core::in_flight() const {
    return (receiver_ ? receiver_->in_flight() : 0) + (transmitter_ ? transmitter_->in_flight() : 0);
}

}  // namespace idslb
