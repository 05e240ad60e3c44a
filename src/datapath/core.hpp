#pragma once

#include <atomic>
#include <functional>

#include "client/load_meter.h"
#include "datapath/receiver.hpp"

namespace idslb {

// One thread of the packet path, with the RX role, the TX role or both.
//
// Its state is private. The control thread reaches it by leaving a call, which the thread runs
// between two passes. So a status is exact, and a finished call is also a quiescent state: the
// thread holds no pointer into a snapshot that the call replaced.
class Core : Pinned {
public:
    using Call = std::function<void(Core&)>;

    enum class Idling : uint8_t { polls, backs_off, sleeps };

    Core(const ThreadPlan& plan, const Receiver::Parts& parts, Idling idling);
    ~Core() { halt(); }

    void launch();
    void halt();

    // `call` must live until await_call() returns. It runs on the packet path: keep it short.
    void start_call(const Call& call) { call_.store(&call, std::memory_order_release); }
    void await_call() const;

    // For calls.
    uint8_t index() const { return index_; }
    Receiver* receiver() { return receiver_.get(); }
    Counters& counters() { return counters_; }
    uint64_t in_flight() const;
    const idslb_load& load() const { return load_; }

private:
    void run();
    uint32_t make_pass();

    uint8_t index_;
    Idling idling_;
    bool launched_ = false;
    Nanoseconds now_ = 0;
    idslb_load load_{};
    Counters counters_;
    FreeBatch free_batch_{counters_};
    std::unique_ptr<Transmitter> transmitter_;
    std::unique_ptr<Receiver> receiver_;
    alignas(64) std::atomic<const Call*> call_ = nullptr;
    std::atomic<bool> stop_ = false;
};

}  // namespace idslb
