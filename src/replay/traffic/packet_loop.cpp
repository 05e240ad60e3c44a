#include "replay/traffic/packet_loop.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "packet/capture/reader.hpp"

namespace idslb {

PacketLoop PacketLoop::of_capture(const std::string& path) {
    PacketLoop packet_loop;
    CaptureReader capture(path);
    uint64_t skipped = 0;
    while (const auto frame = capture.next()) {
        if (packet_loop.bytes_.size() > max_bytes)
            throw InputError(path + " is larger than 8 GiB. Cut it with editcap");
        const bool fits_a_wire = frame->bytes.size() >= ETHER_HDR_LEN && frame->bytes.size() <= 16000;
        fits_a_wire ? packet_loop.add(frame->bytes) : void(++skipped);
    }
    for (const std::string& warning : capture.warnings()) log::warning("{}", warning);
    if (skipped != 0) log::warning("left out {} frames that are too short or too long for any wire", skipped);
    if (packet_loop.size() == 0) throw InputError(path + " holds no frame to send");
    return packet_loop;
}

void PacketLoop::note_addresses(Frame& frame, Bytes bytes, size_t ip_offset) {
    if (frame.pairs == frame.words.size() || ip_offset >= bytes.size()) return;
    const bool ipv6 = bytes[ip_offset] >> 4 == 6;
    const size_t size = ipv6 ? 16 : 4;
    const size_t source = ip_offset + (ipv6 ? 8 : 12);
    if (source + 2 * size > bytes.size()) return;
    const int order = std::memcmp(&bytes[source], &bytes[source + size], size);
    if (order == 0) return;
    const auto last_word = [&](bool destination) {
        return static_cast<uint16_t>(source + (destination ? 2 : 1) * size - 2);
    };
    frame.words[frame.pairs++] = {last_word(order > 0), last_word(order < 0)};
}

void PacketLoop::add(Bytes bytes, bool is_attack, unsigned lag) {
    Frame frame{bytes_.size(), static_cast<uint16_t>(bytes.size()), 0,
                is_attack,     static_cast<uint8_t>(lag),           {}};
    ParsedPacket layer;
    for (size_t depth = 0; depth < frame.words.size(); ++depth) {
        parser_.parse_outer(bytes, 0, static_cast<uint8_t>(depth), layer);
        if (layer.has(ParsedPacket::not_ip) || layer.key.depth() != depth) break;
        note_addresses(frame, bytes, layer.ip_offset);
    }
    parser_.parse(bytes, 0, layer);
    const bool quotes_a_packet = layer.has(ParsedPacket::related) && layer.defect() == Defect::none &&
                                 layer.transport_offset > layer.ip_offset && layer.key.is_tcp_or_udp() &&
                                 layer.payload_offset == 0;
    if (quotes_a_packet) note_addresses(frame, bytes, layer.transport_offset + size_t{8});
    frames_.push_back(frame);
    bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
    longest_ = std::max(longest_, bytes.size());
    longest_lag_ = std::max(longest_lag_, lag);
}

}  // namespace idslb
