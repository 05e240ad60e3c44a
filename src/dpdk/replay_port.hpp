#pragma once

#include <atomic>
#include <deque>
#include <optional>

#include "dpdk/mbuf.hpp"
#include "dpdk/memory.hpp"
#include "dpdk/port.hpp"
#include "packet/capture/reader.hpp"
#include "packet/capture/writer.hpp"

namespace idslb {

// A capture file as a port that is its own peer. It keeps a reference to each packet until the
// packet path is done with it, so that what was forwarded can be written in the input's order.
class ReplayPort final : public Port {
public:
    ReplayPort(CaptureReader input, std::optional<CaptureWriter> output);
    ~ReplayPort() override;

    static constexpr uint32_t large_buffers = 64;

    void start(const PortSetup& setup) override;
    PortCounters counters() override { return {}; }
    bool link_is_up() override { return true; }
    ReplayPace* pace() override { return &pace_; }
    uint16_t receive(uint16_t queue, std::span<rte_mbuf*> mbufs) override;
    Sent transmit(uint16_t queue, std::span<rte_mbuf*> mbufs) override;

    bool at_end() const { return at_end_.load(std::memory_order_acquire); }

    // Call once the packet path has stopped. Warns of damaged input; throws if output was lost.
    void finish();

private:
    struct Outstanding {
        rte_mbuf* mbuf;
        uint32_t wire_length;
    };

    uint16_t read_packets(std::span<rte_mbuf*> mbufs);
    void write_finished_packets();

    CaptureReader input_;
    std::optional<CaptureWriter> output_;
    ReplayPace pace_;
    TimestampField timestamp_;
    rte_mempool* pool_ = nullptr;
    std::optional<Pool> large_pool_;
    std::optional<CapturedFrame> next_;
    std::deque<Outstanding> outstanding_;
    std::atomic<bool> at_end_ = false;
};

}  // namespace idslb
