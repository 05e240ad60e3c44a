#include "dpdk/kernel_port.hpp"

#include "balance/budgets.hpp"
#include "balance/memory_plan.hpp"
#include "balance/queue_filter.hpp"
#include "base/log.hpp"
#include "dpdk/host_devices.hpp"
#include "rules/port_filter.hpp"

namespace idslb {
namespace {

constexpr uint16_t most_kernel_queues = 8;  // the kernel shows each frame to every queue's filter

// Marks a frame that was cut from a super-packet and has a right checksum. Only such frames are joined again,
// because joining would repair a checksum for which Suricata has skipped the frame.
constexpr uint64_t segment_flag = RTE_MBUF_F_RX_LRO;

// A burst, as the messages of one system call.
class Messages {
public:
    explicit Messages(std::span<rte_mbuf*> mbufs) {
        while (!mbufs.empty()) mbufs = mbufs.subspan(add(mbufs));
    }

    // Returns how many frames were sent, or -1.
    int send(const PacketSocket& socket) {
        int sent = sendmmsg(socket.get(), messages_.data(), count_, 0);
        // The socket reports a past link failure once, even if the link is back.
        if (sent < 0 && errno == ENETDOWN) sent = sendmmsg(socket.get(), messages_.data(), count_, 0);
        return sent < 0 ? sent : frames_before_[sent];
    }

private:
    size_t add(std::span<rte_mbuf*> mbufs) {
        const auto is_segment = [&mbufs](size_t i) {
            return i < mbufs.size() && (mbufs[i]->ol_flags & segment_flag) != 0;
        };
        size_t frames = 1;
        if (is_segment(0) && is_segment(1) && joiner_.start(frame_of(mbufs[0]))) {
            while (is_segment(frames) && joiner_.add(frame_of(mbufs[frames]))) ++frames;
        }
        Head& head = heads_[count_];
        head.offload = frames == 1 ? OffloadHeader() : joiner_.finish();
        const size_t shared = head.offload.header_length;
        std::ranges::copy(joiner_.headers().first(shared), head.headers.begin());

        iovec* parts = &parts_[count_ + frames_before_[count_]];
        parts[0] = {&head, sizeof head.offload + shared};
        for (size_t i = 0; i < frames; ++i)
            parts[i + 1] = {data_of(mbufs[i]) + shared, mbufs[i]->pkt_len - shared};
        messages_[count_] = {};
        messages_[count_].msg_hdr.msg_iov = parts;
        messages_[count_].msg_hdr.msg_iovlen = frames + 1;
        frames_before_[count_ + 1] = static_cast<uint16_t>(frames_before_[count_] + frames);
        ++count_;
        return frames;
    }

    struct Head {
        OffloadHeader offload;
        Joiner::Headers headers;
    };

    Joiner joiner_;
    unsigned count_ = 0;
    std::array<uint16_t, burst_size + 1> frames_before_{};
    std::array<Head, burst_size> heads_;
    std::array<iovec, size_t{2} * burst_size> parts_;
    std::array<mmsghdr, burst_size> messages_;
};

}  // namespace

KernelPort::KernelPort(const PortSettings& settings, bool inline_mode, const std::string& notes_folder)
    : settings_(settings), interface_(settings, inline_mode, notes_folder) {
    traits_.driver = "kernel";
    traits_.node = node_of_device(settings);
    traits_.set_interface_mtu(interface_.mtu());
    // The queues' filters read an Ethernet header.
    traits_.max_rx_queues = interface_.is_raw_ip() ? 1 : most_kernel_queues;
    traits_.max_tx_queues = max_core_threads;
    traits_.holds_bursts = settings.burst != 0;
}

size_t KernelPort::burst_of_queue(size_t descriptors, uint16_t queues) const {
    const size_t most = KernelQueue::most_descriptors(traits_.max_frame()) - descriptors;
    if (settings_.burst > most * queues) {
        log::warning("port {} holds a burst of only {} packets, because a queue can have 4 GiB. Add RX cores",
                     settings_.name, most * queues);
    }
    return std::min<size_t>(most, (settings_.burst + queues - 1) / queues);
}

void KernelPort::raise() {
    if (member_) return;
    interface_.prepare();
    member_.emplace(settings_.device);
    accept_all_addresses();
}

void KernelPort::accept_all_addresses() const {
    for (const auto& [wanted, kind] : {std::pair(settings_.promiscuous, PACKET_MR_PROMISC),
                                       std::pair(settings_.multicast, PACKET_MR_ALLMULTI)}) {
        if (wanted && member_)
            member_->set(SOL_PACKET, PACKET_ADD_MEMBERSHIP,
                         packet_mreq{interface_.index(), static_cast<uint16_t>(kind), 0, {}});
    }
}

// A second call has the same queues.
void KernelPort::start(const PortSetup& setup) {
    pools_ = setup.long_pools;
    // Frames past the MTU are only for a port that has such pools.
    const uint32_t room = rte_pktmbuf_data_room_size(setup.pool) - RTE_PKTMBUF_HEADROOM;
    pools_.insert(pools_.begin(), {setup.pool, pools_.empty() ? traits_.max_frame() : room});
    waiting_since_.assign(setup.rx_queues, std::vector<Nanoseconds>(pools_.size()));
    if (traits_.holds_bursts) timestamp_.emplace();
    if (!rx_queues_.empty() || !tx_sockets_.empty()) return;
    setup.rx_queues != 0 ? raise() : interface_.prepare();
    while (tx_sockets_.size() < setup.tx_queues) {
        tx_sockets_.emplace_back(settings_.device)
            .set_buffer_size(
                SO_SNDBUFFORCE, SO_SNDBUF,
                static_cast<int>(settings_.tx_descriptors.value_or(PortTraits::usual_tx_descriptors) *
                                 std::min(traits_.max_frame(), 16384U)));
    }
    const size_t descriptors = settings_.rx_descriptors.value_or(PortTraits::usual_rx_descriptors);
    const size_t burst = traits_.holds_bursts ? burst_of_queue(descriptors, setup.rx_queues) : 0;
    const std::vector<sock_filter> wanted = filter_of_port(settings_, interface_.is_raw_ip());
    if (!wanted.empty())
        log::info("port {} takes only the frames that match: {}", settings_.name, settings_.filter);
    for (uint16_t queue = 0; queue < setup.rx_queues; ++queue) {
        const PacketSocket& socket =
            rx_queues_.emplace_back(settings_.device, descriptors, burst, traits_.max_frame()).socket();
        // Inline, what leaves this port is our own doing. A listening sensor wants the host's side too,
        // but for loopback, where each frame shows up both ways.
        socket.set(SOL_PACKET, PACKET_IGNORE_OUTGOING,
                   setup.tx_queues != 0 || interface_.is_loopback() ? 1 : 0);
        filters_.push_back(setup.rx_queues == 1 ? wanted
                                                : both_filters(wanted, queue_filter(*setup.ownership, queue,
                                                                                    setup.rx_queues)));
    }
    listen(listens_);
    bind_sockets();
}

// A filter changes at once, whereas a socket that is unbound waits for every CPU.
void KernelPort::listen(bool listens) {
    listens_ = listens;
    std::vector<sock_filter> nothing{BPF_STMT(BPF_RET | BPF_K, 0)};
    for (size_t queue = 0; queue < rx_queues_.size(); ++queue) {
        const PacketSocket& socket = rx_queues_[queue].socket();
        std::vector<sock_filter>& code = listens ? filters_[queue] : nothing;
        if (code.empty()) {
            const int unused = 0;
            setsockopt(socket.get(), SOL_SOCKET, SO_DETACH_FILTER, &unused,
                       sizeof unused);  // it may have none
        } else {
            socket.set(SOL_SOCKET, SO_ATTACH_FILTER,
                       sock_fprog{static_cast<uint16_t>(code.size()), code.data()});
        }
    }
}

void KernelPort::bind_sockets() const {
    for (const PacketSocket& socket : tx_sockets_) socket.bind(interface_.index(), 0);
    for (const KernelQueue& queue : rx_queues_) queue.socket().bind(interface_.index(), ETH_P_ALL);
}

bool KernelPort::is_bound() const {
    return rx_queues_.empty() ? !tx_sockets_.empty() && tx_sockets_.back().is_bound()
                              : rx_queues_.back().socket().is_bound();
}

// The same sockets are bound again, so the threads that use them need not know.
bool KernelPort::reopen_if_replaced() {
    if (is_bound() || if_nametoindex(settings_.device.c_str()) == 0) return false;
    interface_.adopt_replacement();
    accept_all_addresses();
    bind_sockets();
    return true;
}

// These buffers are few, so a frame waits in its queue for one. A frozen worker may hold them all, and then
// long frames are dropped, so that the others move. While a burst has room, nothing is lost by waiting
// longer.
rte_mbuf* KernelPort::take_long_buffer(uint16_t queue, size_t length) {
    const Nanoseconds patience = traits_.holds_bursts && can_wait(queue) ? 10 * second : 50 * millisecond;
    const auto fitting =
        std::ranges::find_if(pools_, [length](SizedPool pool) { return length <= pool.max_frame; });
    if (fitting == pools_.end()) {
        rx_queues_[queue].drop_as_too_long();
        return nullptr;
    }
    Nanoseconds& since = waiting_since_[queue][fitting - pools_.begin()];
    rte_mbuf* mbuf = rte_pktmbuf_alloc(fitting->pool);
    if (mbuf != nullptr) {
        since = 0;
    } else if (since == 0) {
        since = monotonic_time();
    } else if (monotonic_time() - since > patience) {
        rx_queues_[queue].drop_for_lack_of_room();
    }
    return mbuf;
}

uint16_t KernelPort::receive(uint16_t queue, std::span<rte_mbuf*> mbufs) {
    KernelQueue& source = rx_queues_[queue];
    uint16_t count = 0;
    for (size_t tries = 0; tries < mbufs.size(); ++tries) {
        const size_t length = source.next_length();
        if (length == 0) break;
        const bool is_long = length > pools_.front().max_frame;
        rte_mbuf* mbuf = is_long ? take_long_buffer(queue, length) : rte_pktmbuf_alloc(pools_.front().pool);
        if (mbuf == nullptr && is_long) continue;  // it may have been dropped
        if (mbuf == nullptr) {
            no_mbuf_.fetch_add(1, std::memory_order_relaxed);
            break;
        }
        const KernelQueue::Frame frame = source.take(data_of(mbuf));
        set_length(mbuf, frame.length);
        if (frame.is_good_segment) mbuf->ol_flags |= RTE_MBUF_F_RX_L4_CKSUM_GOOD | segment_flag;
        if (timestamp_) {
            timestamp_->of(mbuf) = frame.arrival;
            mbuf->ol_flags |= timestamp_->flag();
        }
        mbufs[count++] = mbuf;
    }
    return count;
}

Sent KernelPort::transmit(uint16_t queue, std::span<rte_mbuf*> mbufs) {
    const int sent =
        Messages(mbufs.first(std::min<size_t>(mbufs.size(), burst_size))).send(tx_sockets_[queue]);
    if (sent < 0) return {0, errno != EAGAIN};
    rte_pktmbuf_free_bulk(mbufs.data(), static_cast<unsigned>(sent));
    return {static_cast<uint16_t>(sent), false};
}

PortCounters KernelPort::counters() {
    PortCounters counters{.rx_no_mbuf = no_mbuf_};
    for (KernelQueue& queue : rx_queues_) queue.add_losses(counters);
    return counters;
}

}  // namespace idslb
