#include "dpdk/kernel_port.hpp"

#include <linux/if_packet.h>
#include <rte_cksum.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/error.hpp"
#include "dpdk/host_devices.hpp"
#include "dpdk/mbuf.hpp"

namespace idslb {
namespace {

constexpr size_t block_size = 1 << 18;
constexpr size_t slot_overhead = 128;
constexpr size_t mac_addresses = 12;
constexpr size_t vlan_tag = 4;

// virtio_net_hdr, whose own header is not valid C++.
struct OffloadHeader {
    static constexpr uint8_t needs_checksum = 1;
    uint8_t flags;
    uint8_t segmentation;
    uint16_t header_length;
    uint16_t segment_size;
    uint16_t checksum_start;
    uint16_t checksum_offset;
};

template <typename Value>
void set_option(const Fd& socket, int level, int option, const Value& value) {
    if (setsockopt(socket.get(), level, option, &value, sizeof value) != 0)
        throw_errno("cannot set up a packet socket");
}

// A sender on this host may leave its checksum to "the hardware", which is us.
void finish_checksum(std::span<uint8_t> frame, const OffloadHeader& offload) {
    const size_t field = size_t{offload.checksum_start} + offload.checksum_offset;
    if ((offload.flags & OffloadHeader::needs_checksum) == 0 || field + 2 > frame.size()) return;
    auto sum = static_cast<uint16_t>(
        ~rte_raw_cksum(&frame[offload.checksum_start], frame.size() - offload.checksum_start));
    if (sum == 0) sum = 0xffff;
    std::memcpy(&frame[field], &sum, sizeof sum);
}

}  // namespace

KernelPort::KernelPort(const PortSettings& settings, bool inline_mode, const std::string& notes_folder)
    : settings_(settings), interface_(settings, inline_mode, notes_folder) {
    traits_.driver = "kernel";
    traits_.node = node_of_device(settings);
    traits_.mtu = interface_.mtu();
    traits_.max_tx_queues = max_core_threads;
}

KernelPort::~KernelPort() {
    if (!ring_.empty()) munmap(ring_.data(), ring_.size());
}

Fd KernelPort::open_socket() const {
    Fd socket(::socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (!socket) throw_errno("cannot open a packet socket on " + settings_.device);
    return socket;
}

void KernelPort::bind_to_interface(const Fd& socket, uint16_t protocol) const {
    sockaddr_ll address{};
    address.sll_family = AF_PACKET;
    address.sll_protocol = htobe16(protocol);
    address.sll_ifindex = interface_.index();
    if (::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0)
        throw_errno("cannot bind to " + settings_.device);
}

void KernelPort::map_rx_ring() {
    slot_size_ = TPACKET_ALIGN(traits_.max_frame() + slot_overhead);
    const size_t per_block = block_size / slot_size_;
    const size_t blocks = (settings_.rx_descriptors.value_or(4096) + per_block - 1) / per_block;
    slot_count_ = blocks * per_block;
    set_option(rx_socket_, SOL_PACKET, PACKET_VERSION, int{TPACKET_V2});
    set_option(rx_socket_, SOL_PACKET, PACKET_VNET_HDR, 1);
    set_option(rx_socket_, SOL_PACKET, PACKET_RX_RING,
               tpacket_req{block_size, static_cast<unsigned>(blocks), static_cast<unsigned>(slot_size_),
                           static_cast<unsigned>(slot_count_)});
    void* memory =
        mmap(nullptr, blocks * block_size, PROT_READ | PROT_WRITE, MAP_SHARED, rx_socket_.get(), 0);
    if (memory == MAP_FAILED) throw_errno("cannot map the RX ring of " + settings_.device);
    ring_ = {static_cast<uint8_t*>(memory), blocks * block_size};
}

void KernelPort::start(const PortSetup& setup) {
    pool_ = setup.pool;
    open_sockets(setup.rx_queues != 0, setup.tx_queues);
}

// A second call adds TX sockets. It must not move the first, which another thread may be using.
void KernelPort::open_sockets(bool receives, uint16_t tx_queues) {
    if (tx_sockets_.empty()) interface_.prepare();
    tx_sockets_.reserve(size_t{2} * max_core_threads);
    while (tx_sockets_.size() < tx_queues) {
        const Fd& socket = tx_sockets_.emplace_back(open_socket());
        set_option(socket, SOL_SOCKET, SO_SNDBUFFORCE,
                   static_cast<int>(settings_.tx_descriptors.value_or(2048) *
                                    std::min(traits_.max_frame(), 16384U)));
        bind_to_interface(socket, 0);
    }
    if (!receives || rx_socket_) return;

    rx_socket_ = open_socket();
    map_rx_ring();
    // Inline, what leaves this port is our own doing. A listening sensor wants the host's side too,
    // but for loopback, where each frame shows up both ways.
    const bool skip_outgoing = tx_queues != 0 || settings_.device == "lo";
    set_option(rx_socket_, SOL_PACKET, PACKET_IGNORE_OUTGOING, skip_outgoing ? 1 : 0);
    start_listening();
}

void KernelPort::start_listening() const {
    for (const auto& [wanted, kind] : {std::pair(settings_.promiscuous, PACKET_MR_PROMISC),
                                       std::pair(settings_.multicast, PACKET_MR_ALLMULTI)}) {
        if (wanted)
            set_option(rx_socket_, SOL_PACKET, PACKET_ADD_MEMBERSHIP,
                       packet_mreq{interface_.index(), static_cast<uint16_t>(kind), 0, {}});
    }
    bind_to_interface(rx_socket_, ETH_P_ALL);
}

// The kernel unbinds the sockets of an interface that it deletes.
bool KernelPort::is_bound() const {
    sockaddr_ll address{};
    socklen_t size = sizeof address;
    const int socket = rx_socket_ || tx_sockets_.empty() ? rx_socket_.get() : tx_sockets_.front().get();
    return getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size) == 0 && address.sll_ifindex > 0;
}

// The same sockets are bound again, so the threads that use them need not know.
bool KernelPort::reopen_if_replaced() {
    if (is_bound() || if_nametoindex(settings_.device.c_str()) == 0) return false;
    interface_.adopt_replacement(traits_.mtu);
    for (const Fd& socket : tx_sockets_) bind_to_interface(socket, 0);
    if (rx_socket_) start_listening();
    return true;
}

tpacket2_hdr* KernelPort::slot(size_t index) const {
    const size_t per_block = block_size / slot_size_;
    return reinterpret_cast<tpacket2_hdr*>(
        &ring_[index / per_block * block_size + index % per_block * slot_size_]);
}

size_t KernelPort::copy_frame(const tpacket2_hdr& header, uint8_t* frame) {
    const uint8_t* source = reinterpret_cast<const uint8_t*>(&header) + header.tp_mac;
    const bool tagged = (header.tp_status & TP_STATUS_VLAN_VALID) != 0;
    uint8_t* untagged = frame + (tagged ? vlan_tag : 0);
    std::memcpy(untagged, source, header.tp_snaplen);
    finish_checksum({untagged, header.tp_snaplen},
                    load<OffloadHeader>({source - sizeof(OffloadHeader), source}, 0));
    if (tagged) {  // the kernel took the outer tag off
        const std::array<uint16_t, 2> tag{htobe16(header.tp_vlan_tpid), htobe16(header.tp_vlan_tci)};
        std::memmove(frame, untagged, mac_addresses);
        std::memcpy(frame + mac_addresses, tag.data(), vlan_tag);
    }
    return header.tp_snaplen + (tagged ? vlan_tag : 0);
}

template <typename Take>
void KernelPort::read_ring(size_t most, Take take) {
    for (size_t tried = 0; tried < most; ++tried) {
        tpacket2_hdr* header = slot(next_slot_);
        const std::atomic_ref status(header->tp_status);
        if ((status.load(std::memory_order_acquire) & TP_STATUS_USER) == 0) break;
        if (header->tp_len + vlan_tag > traits_.max_frame() || header->tp_snaplen != header->tp_len) {
            oversized_.fetch_add(1, std::memory_order_relaxed);
        } else if (!take(*header)) {
            break;
        }
        status.store(TP_STATUS_KERNEL, std::memory_order_release);
        next_slot_ = (next_slot_ + 1) % slot_count_;
    }
}

uint16_t KernelPort::receive(uint16_t /*queue*/, std::span<rte_mbuf*> mbufs) {
    uint16_t count = 0;
    read_ring(mbufs.size(), [&](const tpacket2_hdr& header) {
        rte_mbuf* mbuf = rte_pktmbuf_alloc(pool_);
        if (mbuf == nullptr) {
            no_mbuf_.fetch_add(1, std::memory_order_relaxed);
            return false;
        }
        set_length(mbuf, copy_frame(header, data_of(mbuf)));
        if ((header.tp_status & TP_STATUS_CSUM_VALID) != 0) mbuf->ol_flags |= RTE_MBUF_F_RX_L4_CKSUM_GOOD;
        mbufs[count++] = mbuf;
        return true;
    });
    return count;
}

bool KernelPort::relay_to(KernelPort& peer, Relayed& counts) {
    relayed_frame_.resize(traits_.max_frame());
    bool worked = false;
    read_ring(64, [&](const tpacket2_hdr& header) {
        const size_t size = copy_frame(header, relayed_frame_.data());
        ++(send(peer.tx_sockets_.front().get(), relayed_frame_.data(), size, 0) >= 0 ? counts.sent
                                                                                     : counts.refused);
        return worked = true;
    });
    return worked;
}

Sent KernelPort::transmit(uint16_t queue, std::span<rte_mbuf*> mbufs) {
    constexpr size_t most = 64;
    const auto count = static_cast<unsigned>(std::min(mbufs.size(), most));
    std::array<iovec, most> frames;
    std::array<mmsghdr, most> messages;
    for (unsigned i = 0; i < count; ++i) {
        frames[i] = {data_of(mbufs[i]), mbufs[i]->pkt_len};
        messages[i] = {};
        messages[i].msg_hdr.msg_iov = &frames[i];
        messages[i].msg_hdr.msg_iovlen = 1;
    }
    int sent = sendmmsg(tx_sockets_[queue].get(), messages.data(), count, 0);
    // The socket reports a past link failure once, even if the link is back.
    if (sent < 0 && errno == ENETDOWN) sent = sendmmsg(tx_sockets_[queue].get(), messages.data(), count, 0);
    if (sent < 0) return {0, errno != EAGAIN};
    rte_pktmbuf_free_bulk(mbufs.data(), static_cast<unsigned>(sent));
    return {static_cast<uint16_t>(sent), false};
}

PortCounters KernelPort::counters() {
    tpacket_stats since_last_read{};
    socklen_t size = sizeof since_last_read;
    getsockopt(rx_socket_.get(), SOL_PACKET, PACKET_STATISTICS, &since_last_read, &size);
    kernel_drops_ += since_last_read.tp_drops;
    return {.rx_missed = kernel_drops_, .rx_errors = oversized_, .rx_no_mbuf = no_mbuf_};
}

}  // namespace idslb
