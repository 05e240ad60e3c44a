// A super-packet is many TCP segments or UDP datagrams under one header, which the kernel cuts only when they
// reach a wire. Signatures are written for the wire's packets, so those are what the appliance inspects.
#pragma once

#include <array>
#include <optional>

#include "packet/bytes.hpp"

namespace idslb {

// What the kernel has left for a NIC to do. It is virtio_net_hdr, whose own header is not valid C++.
struct OffloadHeader {
    static constexpr uint8_t needs_checksum = 1;
    enum Segmentation : uint8_t { none = 0, tcp_ipv4 = 1, tcp_ipv6 = 4, udp = 5, with_ecn = 0x80 };

    uint8_t flags = 0;
    uint8_t segmentation = none;
    uint16_t header_length = 0;
    uint16_t segment_size = 0;
    uint16_t checksum_start = 0;
    uint16_t checksum_offset = 0;
};

// For a frame that is no super-packet. Does nothing unless the header asks for it.
void finish_checksum(std::span<uint8_t> frame, const OffloadHeader& offload);

// Cuts a super-packet as a NIC would, also inside one tunnel.
class Segmenter {
public:
    // Nothing if the frame does not fit the header. The frame must outlive the result.
    static std::optional<Segmenter> of(Bytes frame, const OffloadHeader& offload);

    size_t longest_frame() const { return payload_ + std::min(segment_size_, frame_.size() - payload_); }
    bool is_done() const { return payload_ + index_ * segment_size_ >= frame_.size(); }
    size_t frames_left() const {
        return (frame_.size() - payload_ + segment_size_ - 1) / segment_size_ - index_;
    }
    // Whether the outermost transport checksum of each frame is known to be right. Only those may be joined.
    bool has_good_checksums() const { return has_good_checksums_; }
    // `out` has room for the longest frame. Returns the length.
    size_t write_next(uint8_t* out);

private:
    struct IpLayer {
        size_t ip = 0;
        size_t transport = 0;
        uint8_t protocol = 0;
    };

    void finish_ip(std::span<uint8_t> segment, const IpLayer& layer) const;
    void finish_tunnel(std::span<uint8_t> segment, const IpLayer& tunnel) const;

    Bytes frame_;
    IpLayer inner_;
    std::optional<IpLayer> tunnel_;
    size_t payload_ = 0;
    size_t segment_size_ = 0;
    uint64_t pseudo_header_ = 0;  // its sum, without the length
    bool clears_cwr_ = false;     // under accurate ECN, that flag is a bit of a counter
    bool has_good_checksums_ = false;
    size_t index_ = 0;
};

// Joins untagged TCP segments again, where cutting the result gives the same frames. It reads no checksum,
// so they must be known to be good.
class Joiner {
public:
    using Headers = std::array<uint8_t, 14 + 40 + 60>;

    // Both return whether they took the frame.
    bool start(Bytes frame);
    bool add(Bytes frame);

    // The super-packet is headers(), and then what follows as many bytes in each frame.
    OffloadHeader finish();
    Bytes headers() const { return Bytes(headers_).first(header_size_); }

private:
    bool has_whole_length(Bytes frame) const;
    Headers as_first(Bytes frame) const;

    Headers headers_{};
    bool is_ipv6_ = false;
    size_t transport_ = 0;
    size_t header_size_ = 0;
    size_t segment_size_ = 0;
    size_t payload_size_ = 0;
    uint8_t last_flags_ = 0;
};

}  // namespace idslb
