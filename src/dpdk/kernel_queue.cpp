#include "dpdk/kernel_queue.hpp"

#include <net/if_arp.h>
#include <sys/mman.h>

#include <utility>

namespace idslb {
namespace {

constexpr size_t block_size = 1 << 18;
constexpr size_t slot_overhead = 128;
constexpr size_t mac_addresses = 12;
constexpr size_t vlan_tag = 4;
constexpr size_t longest_super_packet = UINT16_MAX + 128;
// Room for the header that comes with a frame, and then for its tag or its Ethernet header.
constexpr size_t room_before_frame = std::max<size_t>(sizeof(OffloadHeader), ETH_HLEN);

Bytes frame_in(const tpacket2_hdr& header) {
    return {reinterpret_cast<const uint8_t*>(&header) + header.tp_mac, header.tp_snaplen};
}

// How the start of a frame changes as it becomes an Ethernet frame of a wire. The kernel has taken the outer
// tag off, and an interface for raw IP has a header of its own, or none.
class LinkHeader {
public:
    explicit LinkHeader(const tpacket2_hdr& header)
        : header_(header),
          address_(*reinterpret_cast<const sockaddr_ll*>(reinterpret_cast<const uint8_t*>(&header) +
                                                         TPACKET_ALIGN(sizeof header))),
          is_raw_ip_(address_.sll_hatype != ARPHRD_ETHER && address_.sll_hatype != ARPHRD_LOOPBACK) {}

    size_t removed() const {
        return is_raw_ip_ ? std::min<size_t>(header_.tp_net - header_.tp_mac, header_.tp_snaplen) : 0;
    }
    size_t added() const {
        return is_raw_ip_ ? ETH_HLEN : (header_.tp_status & TP_STATUS_VLAN_VALID) != 0 ? vlan_tag : 0;
    }
    size_t frame_length() const { return header_.tp_len - removed() + added(); }

    // `frame` begins added() bytes before what is kept of the kernel's.
    void write(std::span<uint8_t> frame) const {
        if (is_raw_ip_) {
            std::ranges::fill(frame.first(mac_addresses), 0);
            put_be16(frame, mac_addresses, be16toh(address_.sll_protocol));
        } else if (added() != 0) {
            std::memmove(frame.data(), &frame[vlan_tag], mac_addresses);
            put_be16(frame, mac_addresses, header_.tp_vlan_tpid);
            put_be16(frame, mac_addresses + 2, header_.tp_vlan_tci);
        }
    }

private:
    const tpacket2_hdr& header_;
    const sockaddr_ll& address_;
    bool is_raw_ip_;
};

OffloadHeader offload_of(const tpacket2_hdr& header) {
    auto offload =
        load<OffloadHeader>({frame_in(header).data() - sizeof(OffloadHeader), sizeof(OffloadHeader)}, 0);
    const LinkHeader link(header);
    offload.checksum_start += link.added() - link.removed();
    return offload;
}

// About as many as a wire would have carried.
size_t frames_in(const tpacket2_hdr& header) {
    const size_t segment_size = offload_of(header).segment_size;
    return segment_size == 0 ? 1 : std::max<size_t>(1, header.tp_len / segment_size);
}

}  // namespace

KernelQueue::KernelQueue(const std::string& device, size_t descriptors, size_t burst, uint32_t max_frame)
    : socket_(device),
      slot_size_(TPACKET_ALIGN(max_frame + slot_overhead)),
      slots_to_wait_(burst),
      super_packet_(room_before_frame + longest_super_packet) {
    const size_t per_block = block_size / slot_size_;
    const size_t blocks = (descriptors + burst + per_block - 1) / per_block;
    slot_count_ = blocks * per_block;
    socket_.set(SOL_PACKET, PACKET_VERSION, int{TPACKET_V2});
    // A frame that is too long for its slot also waits whole on the socket, so slots can stay small.
    socket_.set(SOL_PACKET, PACKET_COPY_THRESH, 1);
    socket_.set_buffer_size(SO_RCVBUFFORCE, SO_RCVBUF,
                            static_cast<int>(std::min<size_t>(blocks * block_size, 1 << 29)));
    socket_.set(SOL_PACKET, PACKET_RX_RING,
                tpacket_req{block_size, static_cast<unsigned>(blocks), static_cast<unsigned>(slot_size_),
                            static_cast<unsigned>(slot_count_)});
    void* memory = mmap(nullptr, blocks * block_size, PROT_READ | PROT_WRITE, MAP_SHARED, socket_.get(), 0);
    if (memory == MAP_FAILED) throw_errno("cannot map the RX ring of " + device);
    ring_ = {static_cast<uint8_t*>(memory), blocks * block_size};
}

KernelQueue::~KernelQueue() {
    munmap(ring_.data(), ring_.size());
}

// A ring must be shorter than 4 GiB.
size_t KernelQueue::most_descriptors(uint32_t max_frame) {
    return UINT32_MAX / block_size * (block_size / TPACKET_ALIGN(max_frame + slot_overhead));
}

tpacket2_hdr& KernelQueue::slot(size_t ahead) const {
    const size_t per_block = block_size / slot_size_;
    const size_t number = next_slot_ + ahead - (next_slot_ + ahead < slot_count_ ? 0 : slot_count_);
    return reinterpret_cast<tpacket2_hdr&>(
        ring_[number / per_block * block_size + number % per_block * slot_size_]);
}

// The kernel fills the slots in order.
bool KernelQueue::holds_whole_burst() const {
    return (std::atomic_ref(slot(slots_to_wait_).tp_status).load(std::memory_order_relaxed) &
            TP_STATUS_USER) != 0;
}

void KernelQueue::release_slot() {
    std::atomic_ref(slot().tp_status).store(TP_STATUS_KERNEL, std::memory_order_release);
    if (++next_slot_ == slot_count_) next_slot_ = 0;
}

// Empty if the frame is too long even for a super-packet.
Bytes KernelQueue::fetch_long_frame(const tpacket2_hdr& header) {
    const std::span room = std::span(super_packet_).subspan(room_before_frame - sizeof(OffloadHeader));
    const auto fetch = [this, room] { return recv(socket_.get(), room.data(), room.size(), 0); };
    ssize_t size = fetch();
    if (size < 0 && errno == ENETDOWN) size = fetch();  // a past link failure is reported once
    return size == static_cast<ssize_t>(sizeof(OffloadHeader) + header.tp_len)
               ? Bytes(super_packet_).subspan(room_before_frame, header.tp_len)
               : Bytes();
}

// For a super-packet, or a frame that is too long for its slot.
void KernelQueue::set_aside(const tpacket2_hdr& header) {
    const bool waits_on_socket = (header.tp_status & TP_STATUS_COPY) != 0;
    if (header.tp_snaplen != header.tp_len && !waits_on_socket) {
        cut_short_.fetch_add(frames_in(header), std::memory_order_relaxed);
        return;
    }
    const Bytes frame = waits_on_socket ? fetch_long_frame(header) : frame_in(header);
    if (frame.size() >= ETH_HLEN) {
        uint8_t* start = &super_packet_[room_before_frame];
        if (frame.data() != start) std::memcpy(start, frame.data(), frame.size());
        const LinkHeader link(header);
        const std::span whole(start + link.removed() - link.added(), link.frame_length());
        link.write(whole);
        const OffloadHeader offload = offload_of(header);
        if (offload.segmentation == OffloadHeader::none) {
            finish_checksum(whole, offload);
            long_frame_ = whole;
            return;
        }
        segmenter_ = Segmenter::of(whole, offload);
    }
    if (!segmenter_) unfit_.fetch_add(frames_in(header), std::memory_order_relaxed);
}

size_t KernelQueue::next_length() {
    constexpr unsigned most_losses = 64;  // so that a flood of unfit frames does not keep the core here
    for (unsigned lost = 0; !segmenter_ && long_frame_.empty() && lost < most_losses; ++lost) {
        tpacket2_hdr& header = slot();
        if ((std::atomic_ref(header.tp_status).load(std::memory_order_acquire) & TP_STATUS_USER) == 0) break;
        arrival_ = Nanoseconds{header.tp_sec} * second + header.tp_nsec;
        if (offload_of(header).segmentation == OffloadHeader::none && header.tp_snaplen == header.tp_len &&
            header.tp_len != 0)
            return LinkHeader(header).frame_length();
        set_aside(header);
        release_slot();
    }
    return segmenter_ ? segmenter_->longest_frame() : long_frame_.size();
}

void KernelQueue::drop(std::atomic<uint64_t>& counter) {
    counter.fetch_add(segmenter_ ? segmenter_->frames_left() : 1, std::memory_order_relaxed);
    if (!segmenter_ && long_frame_.empty()) release_slot();
    segmenter_.reset();
    long_frame_ = {};
}

KernelQueue::Frame KernelQueue::take(uint8_t* out) {
    if (segmenter_) {
        const size_t length = segmenter_->write_next(out);
        const bool is_good = segmenter_->has_good_checksums();
        if (segmenter_->is_done()) segmenter_.reset();
        return {length, is_good, arrival_};
    }
    if (!long_frame_.empty()) {
        std::ranges::copy(long_frame_, out);
        return {std::exchange(long_frame_, {}).size(), false, arrival_};
    }
    const tpacket2_hdr& header = slot();
    const LinkHeader link(header);
    const std::span frame(out, link.frame_length());
    std::ranges::copy(frame_in(header).subspan(link.removed()), out + link.added());
    link.write(frame);
    finish_checksum(frame, offload_of(header));
    release_slot();
    // TP_STATUS_CSUM_VALID is no proof: the next receiver verifies the checksum whatever this kernel was
    // told.
    return {frame.size(), false, arrival_};
}

void KernelQueue::add_losses(PortCounters& counters) {
    tpacket_stats since_last_read{};
    socklen_t size = sizeof since_last_read;
    getsockopt(socket_.get(), SOL_PACKET, PACKET_STATISTICS, &since_last_read, &size);
    kernel_drops_ += since_last_read.tp_drops;
    counters.rx_missed += kernel_drops_ + cut_short_;
    counters.rx_errors += unfit_;
}

}  // namespace idslb
