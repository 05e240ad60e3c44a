#include "dpdk/kernel_queue.hpp"

#include <sys/mman.h>

namespace idslb {
namespace {

constexpr size_t block_size = 1 << 18;
constexpr size_t slot_overhead = 128;
constexpr size_t mac_addresses = 12;
constexpr size_t vlan_tag = 4;
constexpr size_t longest_super_packet = UINT16_MAX + 128;
// Room for the header that comes with a frame, and then for its tag.
constexpr size_t room_before_frame = sizeof(OffloadHeader);

Bytes frame_in(const tpacket2_hdr& header) {
    return {reinterpret_cast<const uint8_t*>(&header) + header.tp_mac, header.tp_snaplen};
}

// The kernel has taken the outer tag off.
size_t tag_size(const tpacket2_hdr& header) {
    return (header.tp_status & TP_STATUS_VLAN_VALID) != 0 ? vlan_tag : 0;
}

OffloadHeader offload_of(const tpacket2_hdr& header) {
    auto offload =
        load<OffloadHeader>({frame_in(header).data() - sizeof(OffloadHeader), sizeof(OffloadHeader)}, 0);
    offload.checksum_start += tag_size(header);
    return offload;
}

// About as many as a wire would have carried.
size_t frames_in(const tpacket2_hdr& header) {
    const size_t segment_size = offload_of(header).segment_size;
    return segment_size == 0 ? 1 : std::max<size_t>(1, header.tp_len / segment_size);
}

// `frame` begins tag_size() bytes before the untagged one.
void restore_tag(const tpacket2_hdr& header, std::span<uint8_t> frame) {
    if (tag_size(header) == 0) return;
    std::memmove(frame.data(), &frame[vlan_tag], mac_addresses);
    put_be16(frame, mac_addresses, header.tp_vlan_tpid);
    put_be16(frame, mac_addresses + 2, header.tp_vlan_tci);
}

}  // namespace

KernelQueue::KernelQueue(const std::string& device, size_t descriptors, uint32_t max_frame)
    : socket_(device),
      max_frame_(max_frame),
      slot_size_(TPACKET_ALIGN(max_frame + slot_overhead)),
      super_packet_(room_before_frame + longest_super_packet) {
    const size_t per_block = block_size / slot_size_;
    const size_t blocks = (descriptors + per_block - 1) / per_block;
    slot_count_ = blocks * per_block;
    socket_.set(SOL_PACKET, PACKET_VERSION, int{TPACKET_V2});
    // A frame that is too long for its slot also waits whole on the socket, so slots can stay small.
    socket_.set(SOL_PACKET, PACKET_COPY_THRESH, 1);
    // To go past the system's limit takes a capability that a container may lack.
    const auto room = static_cast<int>(std::min<size_t>(blocks * block_size, 1 << 29));
    if (setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room) != 0)
        socket_.set(SOL_SOCKET, SO_RCVBUF, room);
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

tpacket2_hdr& KernelQueue::slot() const {
    const size_t per_block = block_size / slot_size_;
    return reinterpret_cast<tpacket2_hdr&>(
        ring_[next_slot_ / per_block * block_size + next_slot_ % per_block * slot_size_]);
}

void KernelQueue::release_slot() {
    std::atomic_ref(slot().tp_status).store(TP_STATUS_KERNEL, std::memory_order_release);
    if (++next_slot_ == slot_count_) next_slot_ = 0;
}

// Empty if the frame is too long even for a super-packet.
Bytes KernelQueue::fetch_long_frame(const tpacket2_hdr& header) {
    const auto fetch = [this] { return recv(socket_.get(), super_packet_.data(), super_packet_.size(), 0); };
    ssize_t size = fetch();
    if (size < 0 && errno == ENETDOWN) size = fetch();  // a past link failure is reported once
    return size == static_cast<ssize_t>(sizeof(OffloadHeader) + header.tp_len)
               ? Bytes(super_packet_).subspan(room_before_frame, header.tp_len)
               : Bytes();
}

void KernelQueue::start_cutting(const tpacket2_hdr& header, Bytes frame) {
    if (frame.size() < ETH_HLEN) return;
    uint8_t* untagged = &super_packet_[room_before_frame];
    if (frame.data() != untagged) std::memcpy(untagged, frame.data(), frame.size());
    const std::span whole(untagged - tag_size(header), frame.size() + tag_size(header));
    restore_tag(header, whole);
    segmenter_ = Segmenter::of(whole, offload_of(header));
    if (segmenter_ && segmenter_->longest_frame() - tag_size(header) + vlan_tag > max_frame_)
        segmenter_.reset();
}

bool KernelQueue::has_frame() {
    constexpr unsigned most_losses = 64;  // so that a flood of unfit frames does not keep the core here
    for (unsigned lost = 0; !segmenter_ && lost < most_losses; ++lost) {
        tpacket2_hdr& header = slot();
        if ((std::atomic_ref(header.tp_status).load(std::memory_order_acquire) & TP_STATUS_USER) == 0) break;
        const bool is_super_packet = offload_of(header).segmentation != OffloadHeader::none;
        const bool is_whole = header.tp_snaplen == header.tp_len;
        if (!is_super_packet && is_whole && header.tp_len + vlan_tag <= max_frame_) return true;

        const bool waits_on_socket = (header.tp_status & TP_STATUS_COPY) != 0;
        const Bytes frame = waits_on_socket ? fetch_long_frame(header) : frame_in(header);
        const bool found_no_room = is_super_packet && !is_whole && !waits_on_socket;
        if (is_super_packet && !found_no_room) start_cutting(header, frame);
        if (!segmenter_)
            (found_no_room ? cut_short_ : unfit_).fetch_add(frames_in(header), std::memory_order_relaxed);
        release_slot();
    }
    return segmenter_.has_value();
}

KernelQueue::Frame KernelQueue::take(uint8_t* out) {
    if (segmenter_) {
        const size_t length = segmenter_->write_next(out);
        const bool is_good = segmenter_->has_good_checksums();
        if (segmenter_->is_done()) segmenter_.reset();
        return {length, is_good};
    }
    const tpacket2_hdr& header = slot();
    const std::span frame(out, header.tp_snaplen + tag_size(header));
    std::ranges::copy(frame_in(header), out + tag_size(header));
    restore_tag(header, frame);
    finish_checksum(frame, offload_of(header));
    release_slot();
    // TP_STATUS_CSUM_VALID is no proof: the next receiver verifies the checksum whatever this kernel was
    // told.
    return {frame.size(), false};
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
