#pragma once

#include <bit>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "balance/fair_queue.hpp"
#include "base/clock.hpp"
#include "base/hot_loop.hpp"
#include "client/ring_ends.h"
#include "flow/events.hpp"
#include "idslb/abi.h"
#include "packet/outcome.hpp"

struct rte_mbuf;

namespace idslb {

// The appliance's private record of one descriptor.
struct InFlight {
    enum Flag : uint8_t {
        forwarded = 1,  // the packet left already; only its outcome is open
        notice = 2,     // no packet
        abandoned = 4,  // we gave up waiting, and keep the mbuf only because the worker may touch it
        drop_after_log = 8,
        in_fair_queue = 16,
        traced = 32,
    };

    rte_mbuf* mbuf;
    uint32_t flow;
    uint32_t flow_hash;
    uint8_t port;
    uint8_t flags;
    Share share = Share::none;
    Cause shunted_for = Cause::none;

    bool has(unsigned any) const { return (flags & any) != 0; }
    DispatchedPacket packet() const {
        return {flow, flow_hash, shunted_for, has(drop_after_log), has(forwarded)};
    }
};

// An RX core's end of its two rings to one worker thread.
//
//   closed --open()--> open <--all answered-- frozen
//                       | \----no verdicts-----^ |
//                       v                        v
//            leaving (it asked, we did, or it died) or cut_off (it broke the protocol)
//
// Any state returns to closed, by close(), once the worker's process has exited.
class Channel {
public:
    enum class State : uint8_t { closed, open, frozen, leaving, cut_off };

    Channel(idslb_channel& shared, rte_ring* descriptors, rte_ring* verdicts, uint8_t* ports,
            idslb_inner* inners, uint32_t ring_size, uint32_t quota);

    void open(uint16_t generation);
    void set_state(State state);
    void close();  // every packet in flight must have been taken back

    State state() const { return state_; }
    bool is_open() const { return state_ == State::open; }
    uint16_t generation() const { return generation_; }
    SlotView view() const { return {generation_, is_open(), state_ == State::frozen, draining, overloaded}; }

    uint32_t in_flight() const { return enqueued_ - answered_; }
    bool awaits_only_a_notice() const {
        return in_flight() == 1 && in_flight_[answered_ & mask_].has(InFlight::notice);
    }
    uint32_t& in_share(Share share) { return in_share_[static_cast<size_t>(share)]; }
    uint32_t quota() const { return quota_; }
    void set_quota(uint32_t quota);  // at most the first
    bool has_room() const { return is_open() && in_flight() < quota_; }
    bool below_watermark() const { return in_flight() < watermark_; }         // open, and short of shedding
    bool allows_short_cut() const { return in_flight() < short_cut_limit_; }  // and no sender is being slowed
    // Call when the fair queue may have changed its mind.
    void follow_congestion() { short_cut_limit_ = fair_queue.is_congested() ? 0 : watermark_; }

    // Needs has_room(). The worker sees the descriptor after publish().
    [[gnu::always_inline]] void enqueue(idslb_descriptor descriptor, const InFlight& record) {
        descriptor.sequence = enqueued_++;
        const uint32_t place = descriptor.sequence & mask_;
        InFlight* const place_of_record = &in_flight_[place];
        prefetch_to_write(&slots_[(place + 32) & mask_]);  // the worker has read it last
        __builtin_prefetch(&in_flight_[(place + 32) & mask_], 1);
        uint8_t* const place_of_port = &ports_[place];
        bytes += descriptor.length;
        ++in_share(record.share);
        slots_[place] = descriptor;
        *place_of_record = record;
        *place_of_port = record.port;
    }
    // For the next descriptor.
    [[gnu::always_inline]] void show_inner(const ParsedPacket& packet) {
        if (packet.has(ParsedPacket::unwrapped)) [[unlikely]]
            inners_[enqueued_ & mask_] = std::bit_cast<idslb_inner>(packet.details.inner);
    }
    uint32_t next_sequence() const { return enqueued_; }
    uint32_t unpublished() const { return enqueued_ - published_; }
    void publish();

    // Asks for the cache lines that the next two read, so that the misses of all channels overlap.
    void prefetch_verdicts() const {
        __builtin_prefetch(&verdict_ring_->prod);
        __builtin_prefetch(&verdicts_[answered_ & mask_]);
    }
    // The worker's word: there may be more than is_due() allows.
    uint32_t verdicts_waiting() const {
        return rte_atomic_load_explicit(&verdict_ring_->prod.tail, rte_memory_order_acquire) - answered_;
    }
    idslb_verdict verdict(uint32_t age = 0) const { return verdicts_[(answered_ + age) & mask_]; }
    bool is_due(const idslb_verdict& verdict, uint32_t age = 0) const {
        return age < published_ - answered_ && verdict.sequence == answered_ + age;
    }
    void free_verdicts() { idslb_ring_move(&verdict_ring_->cons, answered_); }

    InFlight& record(uint32_t age = 0) { return in_flight_[(answered_ + age) & mask_]; }  // 0 is the oldest
    const InFlight& take_oldest() { return in_flight_[answered_++ & mask_]; }
    void forget_oldest(uint32_t count) { answered_ += count; }

    // One packet at a time is timed. The second call tells of it, once it has been answered.
    struct Timing {
        Nanoseconds wait;
        uint32_t backlog;
    };
    void start_timing(Nanoseconds now) {
        if (timed_since_ == 0)
            std::tie(timed_, timed_backlog_, timed_since_) = std::tuple(enqueued_ - 1, in_flight(), now);
    }
    std::optional<Timing> finish_timing(Nanoseconds now) {
        if (timed_since_ == 0 || static_cast<int32_t>(answered_ - timed_) <= 0) return std::nullopt;
        return Timing{now - std::exchange(timed_since_, 0), timed_backlog_};
    }

    void count_missed() { __atomic_store_n(&shared_->missed, ++missed, __ATOMIC_RELAXED); }
    void reset_counts() { shared_->missed = missed = inspected = bytes = 0; }

    // Kept by the stages that use the channel.
    FairQueue fair_queue;
    uint64_t inspected = 0;
    uint64_t bytes = 0;  // that were dispatched
    uint64_t missed = 0;
    uint32_t non_packet_records = 0;  // notices, and abandoned packets
    Nanoseconds last_progress = 0;
    bool awaited = false;
    bool answered_lately = false;
    bool overloaded = false;
    bool draining = false;  // keeps its flows and gets no new ones

private:
    uint32_t enqueued_ = 0;
    uint32_t published_ = 0;
    uint32_t answered_ = 0;
    uint32_t short_cut_limit_ = 0;
    uint32_t watermark_ = 0;
    uint32_t mask_;
    std::array<uint32_t, share_count> in_share_{};
    uint32_t timed_ = 0;
    uint32_t timed_backlog_ = 0;
    Nanoseconds timed_since_ = 0;
    uint16_t generation_ = 0;
    State state_ = State::closed;
    idslb_descriptor* slots_;
    uint8_t* ports_;  // the worker reads these only when it logs
    idslb_inner* inners_;
    const idslb_verdict* verdicts_;
    std::vector<InFlight> in_flight_;
    uint32_t quota_;
    idslb_channel* shared_;
    rte_ring* descriptor_ring_;
    rte_ring* verdict_ring_;
};

}  // namespace idslb
