#pragma once

#include <atomic>

#include "base/pinned.hpp"
#include "packet/outcome.hpp"
#include "record/pcapng.hpp"

namespace idslb {

// A settled packet, as the recorder, a mirror or a live capture sees it.
struct Copy {
    pcapng::Packet packet;
    uint32_t pair_hash;  // of the innermost addresses, in fragments too
    uint32_t flow_hash;
};

// Each has a thread of its own, and may be as slow as it likes.
class Sink : Pinned {
public:
    virtual ~Sink() = default;

    // The frame lasts until the next flush().
    virtual void take(const Copy& copy) = 0;
    // After each batch, and at least every max_pause() without one.
    virtual void flush() = 0;
    virtual Nanoseconds max_pause() const { return millisecond; }
    // After the last packet.
    virtual void finish() {}

    std::atomic<uint64_t> packets = 0;  // delivered
    std::atomic<uint64_t> missed = 0;
};

}  // namespace idslb
