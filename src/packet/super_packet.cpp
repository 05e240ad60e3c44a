#include "packet/super_packet.hpp"

#include <boost/crc.hpp>

#include "packet/checksum.hpp"
#include "packet/parser.hpp"

namespace idslb {
namespace {

constexpr uint8_t tcp_ece = 0x40;
constexpr uint8_t tcp_cwr = 0x80;
constexpr uint8_t flags_of_last_segment = tcp::fin | tcp::psh;
constexpr size_t tcp_checksum_at = 16;
constexpr size_t udp_checksum_at = 6;
constexpr size_t sctp_checksum_at = 8;

const Parser outer_parser({}, 0, true);

bool starts_ipv6(Bytes frame, size_t ip) {
    return frame[ip] >> 4 == 6;
}

uint16_t sum_of_pseudo_header(Bytes frame, size_t ip, uint8_t protocol, size_t length) {
    const Bytes addresses = starts_ipv6(frame, ip) ? frame.subspan(ip + 8, 32) : frame.subspan(ip + 12, 8);
    return static_cast<uint16_t>(~internet_checksum(addresses, protocol + length));
}

// In UDP a zero means that there is no checksum. For TCP, both forms of zero are good.
void put_checksum(std::span<uint8_t> covered, size_t field, uint64_t start, bool avoids_zero) {
    put_be16(covered, field, 0);
    const uint16_t sum = internet_checksum(covered, start);
    put_be16(covered, field, sum == 0 && avoids_zero ? 0xffff : sum);
}

void put_ip_length(std::span<uint8_t> headers, size_t ip, size_t length) {
    if (starts_ipv6(headers, ip)) return put_be16(headers, ip + 4, length - 40);
    put_be16(headers, ip + 2, length);
    put_checksum(headers.subspan(ip, size_t{headers[ip] & 0xfU} * 4), 10, 0, false);
}

// The kernel knows tunnels that the parser does not, so the inner header is sought from its end.
std::optional<size_t> find_inner_ip(Bytes frame, size_t earliest, size_t transport, uint8_t protocol) {
    for (size_t size = 20; size <= 60 && earliest + size <= transport; size += 4) {
        const Bytes ip = frame.subspan(transport - size);
        if ((ip[0] == 0x40 + size / 4 && ip[9] == protocol && be16(ip, 2) == ip.size()) ||
            (size == 40 && ip[0] >> 4 == 6 && ip[6] == protocol && be16(ip, 4) == ip.size() - size))
            return transport - size;
    }
    return std::nullopt;
}

bool has_source_route(Bytes frame, size_t ip, size_t transport) {
    if (starts_ipv6(frame, ip)) {
        uint8_t next = frame[ip + 6];
        for (size_t at = ip + 40; at + 8 <= transport; at += (size_t{frame[at + 1]} + 1) * 8) {
            if (next == IPPROTO_ROUTING && frame[at + 3] != 0) return true;  // it has segments left
            next = frame[at];
        }
        return false;
    }
    constexpr uint8_t end = 0, padding = 1, loose_route = 131, strict_route = 137;
    for (size_t at = ip + 20; at + 2 < transport && frame[at] != end;) {
        const uint8_t size = frame[at] == padding ? 1 : std::max<uint8_t>(frame[at + 1], 2);
        const bool is_route = frame[at] == loose_route || frame[at] == strict_route;
        if (is_route && frame[at + 2] <= size) return true;  // its pointer is not past the last address
        at += size;
    }
    return false;
}

size_t checksum_field_of(uint8_t protocol) {
    return protocol == IPPROTO_TCP ? tcp_checksum_at : udp_checksum_at;
}

// The sum that a sender leaves in the checksum's place is not to be trusted: a receiver on its host takes the
// packet whatever that is, but Suricata would skip it. Only under a source route does the sender know better,
// because the sum then has the final destination. Returns the sum without the length.
uint64_t pseudo_header_of_partial(Bytes packet, size_t ip, size_t transport, uint8_t protocol) {
    if (!has_source_route(packet, ip, transport)) return sum_of_pseudo_header(packet, ip, protocol, 0);
    const auto without_length = static_cast<uint16_t>(~(packet.size() - transport));
    return be16(packet, transport + checksum_field_of(protocol)) + uint64_t{without_length};
}

void finish_transport(std::span<uint8_t> packet, size_t ip, size_t transport, uint8_t protocol) {
    const std::span<uint8_t> covered = packet.subspan(transport);
    put_checksum(covered, checksum_field_of(protocol),
                 pseudo_header_of_partial(packet, ip, transport, protocol) + covered.size(),
                 protocol == IPPROTO_UDP);
}

// Returns false unless the checksum is that of a TCP or UDP header whose IP header can be found.
bool finish_tcp_or_udp(std::span<uint8_t> frame, const OffloadHeader& offload) {
    ParsedPacket outer;
    outer_parser.parse_outer(frame, 0, 0, outer);
    if ((outer.traits & ~ParsedPacket::detailed) != 0) return false;
    // TCP carries no tunnel, so its own checksum is meant, wherever the sender points.
    if (outer.key.is_tcp() ||
        (outer.key.is_tcp_or_udp() && offload.checksum_start == outer.transport_offset)) {
        finish_transport(frame.first(size_t{outer.payload_offset} + outer.payload_length), outer.ip_offset,
                         outer.transport_offset, outer.key.protocol());
        return true;
    }
    const size_t field = offload.checksum_offset;
    if ((field != tcp_checksum_at && field != udp_checksum_at) ||
        offload.checksum_start + field + 2 > frame.size())
        return false;
    const uint8_t protocol = field == tcp_checksum_at ? IPPROTO_TCP : IPPROTO_UDP;
    const auto ip = find_inner_ip(frame, outer.transport_offset, offload.checksum_start, protocol);
    if (ip) finish_transport(frame, *ip, offload.checksum_start, protocol);
    return ip.has_value();
}

}  // namespace

void finish_checksum(std::span<uint8_t> frame, const OffloadHeader& offload) {
    if ((offload.flags & OffloadHeader::needs_checksum) == 0 || finish_tcp_or_udp(frame, offload)) return;
    const size_t field = offload.checksum_offset;
    const bool is_sctp = field == sctp_checksum_at;
    if (offload.checksum_start + field + (is_sctp ? 4 : 2) > frame.size()) return;
    const std::span<uint8_t> covered = frame.subspan(offload.checksum_start);
    if (!is_sctp) return put_checksum(covered, field, be16(covered, field), field != tcp_checksum_at);
    put_be32(covered, field, 0);
    boost::crc_optimal<32, 0x1edc6f41, UINT32_MAX, UINT32_MAX, true, true> castagnoli;
    castagnoli.process_bytes(covered.data(), covered.size());
    put_be32(covered, field, __builtin_bswap32(castagnoli.checksum()));
}

std::optional<Segmenter> Segmenter::of(Bytes frame, const OffloadHeader& offload) {
    ParsedPacket outer;
    outer_parser.parse_outer(frame, 0, 0, outer);
    const int kind = offload.segmentation & ~OffloadHeader::with_ecn;
    const bool is_tcp = kind == OffloadHeader::tcp_ipv4 || kind == OffloadHeader::tcp_ipv6;
    if ((outer.traits & ~ParsedPacket::detailed) != 0 || offload.segment_size == 0 ||
        !(is_tcp || kind == OffloadHeader::udp))
        return std::nullopt;

    const bool is_partial = (offload.flags & OffloadHeader::needs_checksum) != 0;
    const IpLayer outermost{outer.ip_offset, outer.transport_offset, outer.key.protocol()};
    const size_t transport = is_partial && !outer.key.is_tcp() ? offload.checksum_start : outermost.transport;
    const uint8_t protocol = is_tcp ? IPPROTO_TCP : IPPROTO_UDP;
    const size_t least_header = is_tcp ? 20 : 8;
    if (transport + least_header > frame.size()) return std::nullopt;
    const size_t header = is_tcp ? size_t{frame[transport + 12]} >> 4 << 2 : least_header;
    if (header < least_header || transport + header >= frame.size()) return std::nullopt;

    Segmenter segmenter;
    segmenter.frame_ = frame;
    segmenter.inner_ = outermost;
    segmenter.payload_ = transport + header;
    segmenter.segment_size_ = offload.segment_size;
    segmenter.clears_cwr_ = (offload.segmentation & OffloadHeader::with_ecn) != 0;
    if (transport != outermost.transport) {
        const auto inner_ip = find_inner_ip(frame, outermost.transport, transport, protocol);
        if (!inner_ip) return std::nullopt;
        segmenter.tunnel_ = outermost;
        segmenter.inner_ = {*inner_ip, transport, protocol};
    }
    if (segmenter.inner_.protocol != protocol) return std::nullopt;
    const size_t ip = segmenter.inner_.ip;
    segmenter.pseudo_header_ = is_partial ? pseudo_header_of_partial(frame, ip, transport, protocol)
                                          : sum_of_pseudo_header(frame, ip, protocol, 0);
    segmenter.has_good_checksums_ = !segmenter.tunnel_ && !has_source_route(frame, ip, transport);
    return segmenter;
}

size_t Segmenter::write_next(uint8_t* out) {
    const size_t offset = index_ * segment_size_;
    const size_t size = std::min(segment_size_, frame_.size() - payload_ - offset);
    const std::span<uint8_t> segment(out, payload_ + size);
    std::memcpy(out, frame_.data(), payload_);
    std::memcpy(out + payload_, &frame_[payload_ + offset], size);
    finish_ip(segment, inner_);

    const std::span<uint8_t> transport = segment.subspan(inner_.transport);
    const bool is_tcp = inner_.protocol == IPPROTO_TCP;
    if (is_tcp) {
        put_be32(transport, 4, be32(transport, 4) + offset);
        if (index_ != 0 && clears_cwr_) transport[13] &= static_cast<uint8_t>(~tcp_cwr);
        if (payload_ + offset + size != frame_.size())
            transport[13] &= static_cast<uint8_t>(~flags_of_last_segment);
    } else {
        put_be16(transport, 4, transport.size());
    }
    put_checksum(transport, checksum_field_of(inner_.protocol), pseudo_header_ + transport.size(), !is_tcp);
    if (tunnel_) finish_tunnel(segment, *tunnel_);
    ++index_;
    return segment.size();
}

void Segmenter::finish_ip(std::span<uint8_t> segment, const IpLayer& layer) const {
    if (!starts_ipv6(segment, layer.ip))
        put_be16(segment, layer.ip + 4, be16(segment, layer.ip + 4) + index_);
    put_ip_length(segment, layer.ip, segment.size() - layer.ip);
}

void Segmenter::finish_tunnel(std::span<uint8_t> segment, const IpLayer& tunnel) const {
    constexpr uint8_t gre_has_checksum = 0x80;
    finish_ip(segment, tunnel);
    const std::span<uint8_t> transport = segment.subspan(tunnel.transport);
    if (tunnel.protocol == IPPROTO_GRE && (transport[0] & gre_has_checksum) != 0)
        put_checksum(transport, 4, 0, false);
    if (tunnel.protocol != IPPROTO_UDP) return;
    put_be16(transport, 4, transport.size());
    if (be16(transport, udp_checksum_at) != 0)
        put_checksum(transport, udp_checksum_at,
                     sum_of_pseudo_header(segment, tunnel.ip, IPPROTO_UDP, transport.size()), true);
}

bool Joiner::has_whole_length(Bytes frame) const {
    return frame.size() == (is_ipv6_ ? transport_ + be16(frame, 18) : size_t{ETH_HLEN} + be16(frame, 16));
}

// The frame's headers without what differs from one segment to the next.
Joiner::Headers Joiner::as_first(Bytes frame) const {
    Headers headers{};
    std::memcpy(headers.data(), frame.data(), header_size_);
    put_be16(headers, is_ipv6_ ? 18 : 16, 0);
    if (!is_ipv6_) {
        put_be16(headers, 18, be16(headers, 18) - payload_size_ / segment_size_);
        put_be16(headers, 24, 0);
    }
    put_be32(headers, transport_ + 4, be32(headers, transport_ + 4) - payload_size_);
    headers[transport_ + 13] &= static_cast<uint8_t>(~flags_of_last_segment);
    put_be16(headers, transport_ + tcp_checksum_at, 0);
    return headers;
}

bool Joiner::start(Bytes frame) {
    if (frame.size() < ETH_HLEN + 40 + 20) return false;
    is_ipv6_ = be16(frame, 12) == ETHERTYPE_IPV6;
    const bool is_plain_tcp = is_ipv6_ ? starts_ipv6(frame, ETH_HLEN) && frame[20] == IPPROTO_TCP
                                       : be16(frame, 12) == ETHERTYPE_IP && frame[14] == 0x45 &&
                                             (be16(frame, 20) & 0x3fff) == 0 && frame[23] == IPPROTO_TCP;
    transport_ = ETH_HLEN + (is_ipv6_ ? 40 : 20);
    header_size_ = transport_ + (size_t{frame[transport_ + 12]} >> 4 << 2);
    if (!is_plain_tcp || header_size_ < transport_ + 20 || header_size_ >= frame.size() ||
        !has_whole_length(frame) || (frame[transport_ + 13] & ~tcp_ece) != tcp::ack)
        return false;
    segment_size_ = frame.size() - header_size_;
    payload_size_ = last_flags_ = 0;
    headers_ = as_first(frame);
    payload_size_ = segment_size_;
    return true;
}

bool Joiner::add(Bytes frame) {
    const bool has_ended = last_flags_ != 0 || payload_size_ % segment_size_ != 0;
    if (has_ended || frame.size() <= header_size_ || frame.size() > header_size_ + segment_size_ ||
        payload_size_ + frame.size() > UINT16_MAX || !has_whole_length(frame) || as_first(frame) != headers_)
        return false;
    last_flags_ = frame[transport_ + 13] & flags_of_last_segment;
    payload_size_ += frame.size() - header_size_;
    return true;
}

OffloadHeader Joiner::finish() {
    const size_t size = header_size_ + payload_size_;
    put_ip_length(headers_, ETH_HLEN, size - ETH_HLEN);
    headers_[transport_ + 13] |= last_flags_;
    put_be16(headers_, transport_ + tcp_checksum_at,
             sum_of_pseudo_header(headers_, ETH_HLEN, IPPROTO_TCP, size - transport_));
    return {OffloadHeader::needs_checksum,       is_ipv6_ ? OffloadHeader::tcp_ipv6 : OffloadHeader::tcp_ipv4,
            static_cast<uint16_t>(header_size_), static_cast<uint16_t>(segment_size_),
            static_cast<uint16_t>(transport_),   tcp_checksum_at};
}

}  // namespace idslb
