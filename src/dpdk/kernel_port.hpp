#pragma once

#include <atomic>
#include <vector>

#include "dpdk/kernel_interface.hpp"
#include "dpdk/port.hpp"

struct tpacket2_hdr;

namespace idslb {

// A kernel interface, through packet sockets. DPDK's own af_packet driver will not do: it stops at
// MTU 1500, rewrites 802.1ad tags as 802.1Q, can block in TX, and counts none of its losses.
class KernelPort final : public Port {
public:
    KernelPort(const PortSettings& settings, bool inline_mode, const std::string& notes_folder);
    ~KernelPort() override;

    void start(const PortSetup& setup) override;
    PortCounters counters() override;
    bool link_is_up() override { return is_bound() && interface_.has_carrier(); }
    bool reopen_if_replaced() override;
    bool set_link(bool up) override { return interface_.set_up(up); }
    uint16_t receive(uint16_t queue, std::span<rte_mbuf*> mbufs) override;
    Sent transmit(uint16_t queue, std::span<rte_mbuf*> mbufs) override;

    // These two need no EAL, so the wire can carry traffic before that has started.
    struct Relayed {
        uint64_t sent = 0;
        uint64_t refused = 0;
    };
    void open_sockets(bool receives, uint16_t tx_queues);
    bool relay_to(KernelPort& peer, Relayed& counts);  // false if nothing was waiting

private:
    bool is_bound() const;
    void start_listening() const;
    // Gives each frame that is waiting to `take`, up to `most`, until that returns false.
    template <typename Take>
    void read_ring(size_t most, Take take);
    Fd open_socket() const;
    void bind_to_interface(const Fd& socket, uint16_t protocol) const;
    void map_rx_ring();
    tpacket2_hdr* slot(size_t index) const;
    static size_t copy_frame(const tpacket2_hdr& header, uint8_t* frame);

    PortSettings settings_;
    KernelInterface interface_;
    rte_mempool* pool_ = nullptr;
    Fd rx_socket_;
    std::vector<Fd> tx_sockets_;
    std::vector<uint8_t> relayed_frame_;
    std::span<uint8_t> ring_;
    size_t slot_size_ = 0;
    size_t slot_count_ = 0;
    size_t next_slot_ = 0;
    uint64_t kernel_drops_ = 0;
    std::atomic<uint64_t> oversized_ = 0;
    std::atomic<uint64_t> no_mbuf_ = 0;
};

}  // namespace idslb
