#pragma once

#include <linux/filter.h>

#include <deque>

#include "dpdk/kernel_interface.hpp"
#include "dpdk/kernel_queue.hpp"
#include "dpdk/mbuf.hpp"

namespace idslb {

// A kernel interface, through packet sockets. DPDK's own af_packet driver will not do: it stops at
// MTU 1500, rewrites 802.1ad tags as 802.1Q, can block in TX, and counts none of its losses.
class KernelPort final : public Port {
public:
    KernelPort(const PortSettings& settings, bool inline_mode, const std::string& notes_folder);

    void start(const PortSetup& setup) override;
    PortCounters counters() override;
    bool link_is_up() override { return is_bound() && interface_.has_carrier(); }
    bool reopen_if_replaced() override;
    uint32_t mtu() const override { return interface_.mtu(); }
    bool follow_mtu() override { return interface_.follow_mtu(); }
    bool give_way_to_host() override { return interface_.give_way_to_host(); }
    bool set_link(bool up) override { return interface_.set_up(up); }
    void keep_link_down() override { interface_.keep_down(); }
    bool can_wait(uint16_t queue) const override { return !rx_queues_[queue].holds_whole_burst(); }
    uint16_t receive(uint16_t queue, std::span<rte_mbuf*> mbufs) override;
    Sent transmit(uint16_t queue, std::span<rte_mbuf*> mbufs) override;
    void listen(bool listens) override;

    // Readies the interface for every frame. It needs no EAL, so the kernel can forward before that is there.
    void raise();

private:
    size_t burst_of_queue(size_t descriptors, uint16_t queues) const;
    bool is_bound() const;
    void accept_all_addresses() const;
    void bind_sockets() const;
    rte_mbuf* take_long_buffer(uint16_t queue, size_t length);

    PortSettings settings_;
    KernelInterface interface_;
    std::vector<SizedPool> pools_;  // the ordinary one, and then those for long frames
    // By RX queue and pool: when it first found the pool empty, or 0.
    std::vector<std::vector<Nanoseconds>> waiting_since_;
    std::optional<TimestampField> timestamp_;  // if it holds bursts
    std::deque<KernelQueue> rx_queues_;
    std::vector<PacketSocket> tx_sockets_;
    std::optional<PacketSocket> member_;             // keeps the interface promiscuous
    std::vector<std::vector<sock_filter>> filters_;  // by RX queue; an empty one takes all
    bool listens_ = true;
    std::atomic<uint64_t> no_mbuf_ = 0;
};

}  // namespace idslb
