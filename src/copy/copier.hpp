#pragma once

#include <deque>
#include <thread>

#include "base/clock.hpp"
#include "config/settings.hpp"
#include "copy/copy_ring.hpp"
#include "record/packet_test.hpp"
#include "record/sink.hpp"
#include "rules/simple_filter.hpp"

namespace idslb {

// The thread that feeds one sink, from a ring for each RX core.
class Copier : Pinned {
public:
    // The address pairs that it gets, where several copiers divide the traffic.
    struct Share {
        uint32_t index;
        uint32_t count;

        bool holds(uint32_t pair_hash) const { return uint64_t{pair_hash} * count >> 32 == index; }
    };

    // Its rings can be filled from now on, and are emptied from start() on.
    Copier(std::string name, const Selection& selection, const TunnelSettings& tunnels, unsigned rx_cores,
           unsigned quota, Share share = {0, 1});
    ~Copier() { finish(); }

    void start(std::unique_ptr<Sink> sink);
    // Once the RX cores have stopped giving.
    void finish();

    const std::string& name() const { return name_; }
    unsigned quota() const { return quota_; }
    // Whether a NIC must leave these packets to software, so that they are copied. Any thread may ask.
    bool needs(const FlowName& flow) const;
    bool may_need(const FlowPattern& pattern) const;
    bool has_started() const { return has_started_; }
    Sink& sink() const { return *sink_; }
    Share share() const { return share_; }
    CopyRing& ring(unsigned core) { return rings_[core]; }
    uint64_t missed() const;
    // How often the thread has found its rings empty.
    uint64_t rounds() const { return rounds_; }

private:
    void run(const std::stop_token& stop);
    size_t drain(CopyRing& ring);
    bool wants(const Copy& copy, Disposition disposition);

    std::string name_;
    std::unique_ptr<Sink> sink_;
    unsigned quota_;  // of mbufs
    Share share_;
    Selection selection_;
    std::optional<Filter> flow_filter_;
    PacketTest test_;
    std::vector<uint32_t> wanted_flows_;
    std::deque<CopyRing> rings_;
    std::atomic<uint64_t> rounds_ = 0;
    std::atomic<bool> has_started_ = false;
    std::jthread thread_;
};

}  // namespace idslb
