#include "packet/rejection.hpp"

#include <algorithm>

#include "packet/checksum.hpp"

namespace idslb {

namespace {

struct Writer {
    std::span<uint8_t> out;
    size_t size = 0;

    void put(Bytes bytes) {
        size = std::ranges::copy(bytes, out.begin() + static_cast<std::ptrdiff_t>(size)).out - out.begin();
    }
    void put(uint64_t number, unsigned width) {
        while (width-- != 0) out[size++] = static_cast<uint8_t>(number >> (8 * width));
    }
    // A source and a destination, side by side.
    void put_pair(Bytes pair, bool swapped) {
        put(swapped ? pair.last(pair.size() / 2) : pair.first(pair.size() / 2));
        put(swapped ? pair.first(pair.size() / 2) : pair.last(pair.size() / 2));
    }
    void set_checksum(size_t at, size_t begin, size_t end, uint64_t start = 0) const {
        Writer{out, at}.put(internet_checksum(out.subspan(begin, end - begin), start), 2);
    }
};

bool may_answer(Bytes frame, const ParsedPacket& packet) {
    constexpr unsigned harmless = bit_of(Layer::vlan) | bit_of(Layer::ipv6_extension);
    const bool simple = !packet.has(ParsedPacket::detailed) || (packet.details.layers & ~harmless) == 0;
    return simple && (packet.traits & ~ParsedPacket::detailed) == 0 && packet.ip_offset <= 26 &&
           ((frame[0] | frame[6]) & 1) == 0 && (packet.tcp_flags & tcp::rst) == 0;
}

// The receiver of a dropped packet still expects that packet's sequence number.
void put_reset(Writer& writer, Bytes segment, const ParsedPacket& packet, bool to_sender,
               bool was_delivered) {
    const bool acknowledges = (packet.tcp_flags & tcp::ack) != 0;
    const uint32_t sequence = be32(segment, 4);
    const uint32_t acknowledged = acknowledges ? be32(segment, 8) : 0;
    const uint32_t length = packet.payload_length + ((packet.tcp_flags & (tcp::syn | tcp::fin)) != 0 ? 1 : 0);
    writer.put_pair(segment.first(4), to_sender);
    writer.put(to_sender ? acknowledged : sequence + (was_delivered ? length : 0), 4);
    writer.put(to_sender ? sequence + length : acknowledged, 4);
    writer.put(0x5000U | tcp::rst | (to_sender || acknowledges ? tcp::ack : 0), 2);
    writer.put(0, 6);
}

void put_probe(Writer& writer, Bytes segment) {
    writer.put(segment.first(4));
    writer.put(be32(segment, 4) - 1, 4);
    writer.put(segment.subspan(8, 4));
    writer.put(0x5000U | tcp::ack, 2);
    writer.put(segment.subspan(14, 2));
    writer.put(0, 4);
}

enum class OwnPacket : uint8_t { to_sender, to_receiver, probe };

size_t write_own_packet(Bytes frame, const ParsedPacket& packet, OwnPacket kind,
                        std::span<uint8_t, max_rejection> out, bool was_delivered = false) {
    const bool to_sender = kind == OwnPacket::to_sender;
    if (!may_answer(frame, packet)) return 0;
    const bool ipv6 = packet.key.is_ipv6();
    const Bytes ip = frame.subspan(packet.ip_offset);
    const Bytes quoted =
        ip.first(std::min<size_t>({ip.size(), be16(ip, ipv6 ? 4 : 2) + (ipv6 ? 40U : 0), 128}));
    const uint8_t protocol = packet.key.is_tcp() ? uint8_t{IPPROTO_TCP}
                             : ipv6              ? uint8_t{IPPROTO_ICMPV6}
                                                 : uint8_t{IPPROTO_ICMP};
    const size_t length = packet.key.is_tcp() ? 20 : 8 + quoted.size();
    constexpr unsigned hops = 64;

    Writer writer{out};
    writer.put_pair(frame.first(12), to_sender);
    writer.put(frame.subspan(12, packet.ip_offset - 12U));
    if (ipv6) {
        writer.put(uint64_t{6} << 60 | length << 16 | protocol << 8U | hops, 8);
    } else {
        writer.put(uint64_t{0x45} << 56 | (20 + length) << 32 | 0x4000, 8);
        writer.put(hops << 24 | protocol << 16U, 4);
    }
    const size_t addresses = writer.size;
    writer.put_pair(ipv6 ? ip.subspan(8, 32) : ip.subspan(12, 8), to_sender);
    const size_t transport = writer.size;
    if (!ipv6) writer.set_checksum(packet.ip_offset + 10U, packet.ip_offset, transport);

    if (kind == OwnPacket::probe) {
        put_probe(writer, frame.subspan(packet.transport_offset));
    } else if (packet.key.is_tcp()) {
        put_reset(writer, frame.subspan(packet.transport_offset), packet, to_sender, was_delivered);
    } else {
        writer.put(uint64_t{ipv6 ? 0x0101U : 0x030aU} << 48, 8);  // administratively prohibited
        writer.put(quoted);
    }
    const bool pseudo_header = protocol != IPPROTO_ICMP;
    writer.set_checksum(transport + (packet.key.is_tcp() ? 16 : 2), pseudo_header ? addresses : transport,
                        writer.size, pseudo_header ? protocol + length : 0);
    while (writer.size < 60) writer.put(0, 1);
    return writer.size;
}

}  // namespace

size_t write_rejection(Bytes frame, const ParsedPacket& packet, bool to_sender,
                       std::span<uint8_t, max_rejection> out, bool was_delivered) {
    return write_own_packet(frame, packet, to_sender ? OwnPacket::to_sender : OwnPacket::to_receiver, out,
                            was_delivered);
}

size_t write_probe(Bytes frame, const ParsedPacket& packet, std::span<uint8_t, max_rejection> out) {
    return packet.key.is_tcp() ? write_own_packet(frame, packet, OwnPacket::probe, out) : 0;
}

}  // namespace idslb
