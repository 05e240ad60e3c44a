#pragma once

#include <bit>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "balance/fair_queue.hpp"
#include "base/clock.hpp"
#include "base/hot_loop.hpp"
#include "datapath/workers/channel_memory.hpp"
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
        fragment = 64,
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
        return {flow, flow_hash, shunted_for, has(drop_after_log), has(forwarded), has(fragment)};
    }
};

// An RX core's end of its channel to one worker thread: a ring of descriptors out, and answers back.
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

    Channel(idslb_channel& shared, const ChannelMemory& memory, uint32_t quota);

    void open(uint16_t generation);
    void set_state(State state);
    void close();  // every packet in flight must have been taken back

    State state() const { return state_; }
    bool is_open() const { return state_ == State::open; }
    uint16_t generation() const { return generation_; }
    SlotView view() const {
        return {generation_, is_open(), state_ == State::frozen, draining, overloaded, is_ips};
    }

    uint32_t in_flight() const { return enqueued_ - answered_; }
    bool awaits_only_a_notice() const {
        return in_flight() == 1 && in_flight_[answered_ & memory_.mask].has(InFlight::notice);
    }
    uint32_t& in_share(Share share) { return in_share_[static_cast<size_t>(share)]; }
    uint32_t quota() const { return quota_; }
    void set_quota(uint32_t quota);  // at most the ring's size
    bool has_room() const { return is_open() && in_flight() < quota_; }
    bool below_watermark() const { return in_flight() < watermark_; }         // open, and short of shedding
    bool allows_short_cut() const { return in_flight() < short_cut_limit_; }  // and no sender is being slowed
    // Call when the fair queue may have changed its mind.
    void follow_congestion() { short_cut_limit_ = fair_queue.is_congested() ? 0 : watermark_; }

    // Needs has_room(). The worker sees the descriptor after publish(). The quota keeps the ring from
    // overflowing, so this need not fetch the worker's cache line as rte_ring_enqueue() would.
    [[gnu::always_inline]] void enqueue(const idslb_descriptor& descriptor, const InFlight& record) {
        const uint32_t place = enqueued_++ & memory_.mask;
        const uint32_t ahead = (place + 32) & memory_.mask;
        prefetch_to_write(&memory_.entries[ahead]);  // the worker has read it last
        __builtin_prefetch(&in_flight_[ahead], 1);
        bytes += descriptor.length;
        ++in_share(record.share);
        memory_.entries[place] = idslb_pack(&descriptor);
        if (descriptor.time_ns != time_) [[unlikely]] {
            memory_.times[place] = time_ = descriptor.time_ns;
            memory_.entries[place].frame |= IDSLB_HAS_TIME;
        }
        in_flight_[place] = record;
    }
    // For the next descriptor.
    [[gnu::always_inline]] void show_inner(const ParsedPacket& packet) {
        if (packet.has(ParsedPacket::unwrapped)) [[unlikely]]
            memory_.inners[enqueued_ & memory_.mask] = std::bit_cast<idslb_inner>(packet.details.inner);
    }
    uint32_t next_sequence() const { return enqueued_; }
    uint32_t unpublished() const { return enqueued_ - published_; }
    void publish();

    // Lets the cache misses of all channels overlap.
    void prefetch_answers() const { __builtin_prefetch(memory_.answers); }
    // Returns how many descriptors the worker claims to have answered. The next two go by this reading.
    uint32_t read_answers() {
        __atomic_load(memory_.answers, &answers_, __ATOMIC_ACQUIRE);
        return answers_.answered - answered_;
    }
    // How many of the oldest descriptors were answered with a plain pass.
    uint32_t plain_passes() const;
    // The verdict on the oldest descriptor, which must be taken next. Nothing if the worker broke the
    // protocol.
    std::optional<idslb_verdict> take_verdict();

    InFlight& record(uint32_t age = 0) {
        return in_flight_[(answered_ + age) & memory_.mask];
    }  // 0 is the oldest
    const InFlight& take_oldest() { return in_flight_[answered_++ & memory_.mask]; }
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
    bool is_ips = true;     // its worker's mode
    bool draining = false;  // keeps its flows and gets no new ones

private:
    bool claims_too_much() const { return answers_.answered - answered_ > published_ - answered_; }

    uint32_t enqueued_ = 0;
    uint32_t published_ = 0;
    uint32_t answered_ = 0;
    uint32_t short_cut_limit_ = 0;
    uint32_t watermark_ = 0;
    Nanoseconds time_ = 0;  // of the latest descriptor
    idslb_answers answers_{};
    uint32_t verdicts_taken_ = 0;  // of the listed ones
    std::array<uint32_t, share_count> in_share_{};
    uint32_t timed_ = 0;
    uint32_t timed_backlog_ = 0;
    Nanoseconds timed_since_ = 0;
    uint16_t generation_ = 0;
    State state_ = State::closed;
    ChannelMemory memory_;
    std::vector<InFlight> in_flight_;
    uint32_t quota_;
    idslb_channel* shared_;
};

}  // namespace idslb
