#pragma once

#include <atomic>
#include <bit>
#include <vector>

#include "base/clock.hpp"
#include "base/hot_loop.hpp"
#include "base/pinned.hpp"
#include "dpdk/mbuf.hpp"
#include "packet/outcome.hpp"

namespace idslb {

// What only the RX core knows of a packet.
struct PacketNotes {
    Nanoseconds time;
    uint64_t arrival;
    uint32_t pair_hash;
    uint32_t flow_hash;
};

// Settled packets, from one RX core to one copier. As with a worker, the mbuf stays the RX core's, so its
// header never crosses between cores. A frame as short as an ACK is copied into the ring, and holds no mbuf.
class CopyRing : Pinned {
public:
    struct alignas(64) Entry {
        const uint8_t* data;
        PacketNotes notes;
        uint32_t length;
        uint8_t port;
        Disposition disposition;
        std::array<uint8_t, 90> short_frame;
    };
    static_assert(sizeof(Entry) == 128);

    // `mbufs` is the most that it may hold, a power of two.
    explicit CopyRing(uint32_t mbufs);
    // Once neither side uses it.
    ~CopyRing();

    // ---- The RX core ----

    [[gnu::always_inline]] void give(rte_mbuf* mbuf, const PacketNotes& notes, uint8_t port,
                                     Disposition disposition) {
        const bool is_short = mbuf->pkt_len <= sizeof(Entry::short_frame);
        if (given_ - known_read_ > mask_ || (!is_short && held_end_ - held_start_ == held_.size()))
            [[unlikely]] {
            overflowed_.store(overflowed() + 1, std::memory_order_relaxed);
            return;
        }
        const Entry& ahead = entries_[(given_ + 16) & mask_];  // the copier has read it last
        prefetch_to_write(&ahead);
        prefetch_to_write(&ahead.short_frame.back());
        Entry& entry = entries_[given_++ & mask_];
        entry.data = is_short ? entry.short_frame.data() : data_of(mbuf);
        entry.notes = notes;
        entry.length = mbuf->pkt_len;
        entry.port = port;
        entry.disposition = disposition;
        if (is_short) {
            std::memcpy(entry.short_frame.data(), data_of(mbuf), sizeof entry.short_frame);
        } else {
            rte_mbuf_refcnt_update(mbuf, 1);
            held_[held_end_++ & (held_.size() - 1)] = {mbuf, given_};
        }
    }
    // Shows the copier what was given, and frees the mbufs that it has done with.
    void flush() {
        if (given_ != known_read_) exchange_positions();
    }
    // As of the last flush.
    uint32_t backlog() const { return static_cast<uint32_t>(given_ - known_read_); }

    // ---- The copier ----

    std::span<const Entry> unread(size_t most) const;
    void mark_read(size_t count) { read_.fetch_add(count, std::memory_order_release); }

    uint64_t overflowed() const { return overflowed_.load(std::memory_order_relaxed); }

private:
    struct Held {
        rte_mbuf* mbuf;
        uint64_t until_read;
    };

    void exchange_positions();
    void free_held(uint64_t read);

    std::vector<Entry> entries_;
    uint64_t mask_;
    alignas(64) std::atomic<uint64_t> published_ = 0;
    alignas(64) std::atomic<uint64_t> read_ = 0;
    alignas(64) uint64_t given_ = 0;
    uint64_t known_read_ = 0;
    uint64_t known_published_ = 0;
    std::vector<Held> held_;
    uint32_t held_start_ = 0;
    uint32_t held_end_ = 0;
    std::atomic<uint64_t> overflowed_ = 0;
};

}  // namespace idslb
