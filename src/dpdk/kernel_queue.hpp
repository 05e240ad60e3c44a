#pragma once

#include <atomic>
#include <vector>

#include "base/clock.hpp"
#include "dpdk/packet_socket.hpp"
#include "dpdk/port.hpp"
#include "packet/super_packet.hpp"

namespace idslb {

// One RX queue of a kernel interface. It yields frames as a wire would carry them.
class alignas(64) KernelQueue : Pinned {
public:
    struct Frame {
        size_t length;
        bool is_good_segment;  // it was cut from a super-packet, and its checksum is right
        Nanoseconds arrival;   // by the wall clock
    };

    // A frame past `max_frame` is slower to receive.
    // It has room for `burst` frames besides its descriptors.
    KernelQueue(const std::string& device, size_t descriptors, size_t burst, uint32_t max_frame);
    ~KernelQueue();

    const PacketSocket& socket() const { return socket_; }

    // The most descriptors that the kernel gives a queue.
    static size_t most_descriptors(uint32_t max_frame);

    bool holds_whole_burst() const;
    // The most bytes that the next frame has. It is 0 if no frame is waiting.
    size_t next_length();
    // These three are for the frame that next_length() has found.
    Frame take(uint8_t* out);
    void drop_as_too_long() { drop(unfit_); }
    void drop_for_lack_of_room() { drop(cut_short_); }

    // For the control thread.
    void add_losses(PortCounters& counters);

private:
    tpacket2_hdr& slot(size_t ahead = 0) const;
    void release_slot();
    Bytes fetch_long_frame(const tpacket2_hdr& header);
    void set_aside(const tpacket2_hdr& header);
    void drop(std::atomic<uint64_t>& counter);

    PacketSocket socket_;
    size_t slot_size_;
    size_t slot_count_ = 0;
    size_t slots_to_wait_;
    size_t next_slot_ = 0;
    std::span<uint8_t> ring_;
    std::vector<uint8_t> super_packet_;
    // What has been set aside in super_packet_ is one of these two.
    std::optional<Segmenter> segmenter_;
    Bytes long_frame_;
    Nanoseconds arrival_ = 0;  // of the frame or super-packet in hand
    uint64_t kernel_drops_ = 0;
    std::atomic<uint64_t> cut_short_ = 0;
    std::atomic<uint64_t> unfit_ = 0;
};

}  // namespace idslb
