#pragma once

#include <deque>
#include <thread>

#include "base/clock.hpp"
#include "config/settings.hpp"
#include "dpdk/mbuf.hpp"
#include "dpdk/private_ring.hpp"
#include "record/packet_test.hpp"
#include "record/sink.hpp"
#include "rules/simple_filter.hpp"

namespace idslb {

// What only the RX core knows of a packet. It rides in the mbuf while anything takes copies.
class CopyNotes {
public:
    struct Fields {
        Nanoseconds time;
        uint64_t arrival;
        uint32_t pair_hash;
        uint32_t flow_hash;
    };

    CopyNotes();
    Fields& of(rte_mbuf* mbuf) const { return *RTE_MBUF_DYNFIELD(mbuf, offset_, Fields*); }

private:
    int offset_;
};

// A reference to a settled packet.
struct Reference {
    rte_mbuf* mbuf;
    uint8_t port;
    Disposition disposition;
};

// The thread that feeds one sink, from a ring for each RX core. The rings are its quota of mbufs.
class Copier : Pinned {
public:
    struct Line {
        PrivateRing<Reference> ring;
        alignas(64) std::atomic<uint64_t> overflowed = 0;
    };

    // Its rings can be filled from now on, and are emptied from start() on.
    Copier(std::string name, const Selection& selection, const TunnelSettings& tunnels, unsigned rx_cores,
           unsigned quota);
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
    Line& line(unsigned core) { return lines_[core]; }
    uint64_t missed() const;
    // How often the thread has found its rings empty.
    uint64_t rounds() const { return rounds_; }

private:
    void run(const std::stop_token& stop);
    size_t drain(Line& line);
    bool wants(const Copy& copy, Disposition disposition);

    std::string name_;
    std::unique_ptr<Sink> sink_;
    unsigned quota_;
    Selection selection_;
    std::optional<Filter> flow_filter_;
    PacketTest test_;
    std::vector<uint32_t> wanted_flows_;
    CopyNotes notes_;
    std::deque<Line> lines_;
    std::atomic<uint64_t> rounds_ = 0;
    std::atomic<bool> has_started_ = false;
    std::jthread thread_;
};

}  // namespace idslb
