#include "replay/traffic/conversation.hpp"

#include "packet/checksum.hpp"
#include "packet/parsed_packet.hpp"

namespace idslb {

namespace {

constexpr size_t network_offset = 14;
constexpr size_t transport_offset = 34;
constexpr size_t shortest_frame = 60;

Data start_frame(const Conversation& flow, unsigned sender, uint8_t protocol, size_t transport_size) {
    Data frame;
    frame.reserve(std::max(shortest_frame, transport_offset + transport_size));
    for (const unsigned end : {sender ^ 1, sender}) append_number(frame, 0x0200'0000'0001 + end, 6);
    append_number(frame, 0x0800'4500, 4);
    append_number(frame, 20 + transport_size, 2);
    append_number(frame, 0x0000'4000'40, 5);  // no id, don't fragment, TTL
    append_number(frame, uint64_t{protocol} << 16, 3);
    for (const unsigned end : {sender, sender ^ 1}) append_number(frame, flow.addresses[end], 4);
    for (const unsigned end : {sender, sender ^ 1}) append_number(frame, flow.ports[end], 2);
    return frame;
}

Data finish_frame(Data frame, Bytes payload, size_t checksum_offset) {
    frame.insert(frame.end(), payload.begin(), payload.end());
    const auto put = [&frame](size_t at, uint16_t sum) {
        frame[at] = static_cast<uint8_t>(sum >> 8);
        frame[at + 1] = static_cast<uint8_t>(sum);
    };
    put(network_offset + 10, internet_checksum(Bytes(frame).subspan(network_offset, 20)));
    const uint16_t sum = internet_checksum(Bytes(frame).subspan(network_offset + 12),
                                           frame[network_offset + 9] + frame.size() - transport_offset);
    put(transport_offset + checksum_offset, sum != 0 ? sum : 0xffff);
    frame.resize(std::max(frame.size(), shortest_frame));
    return frame;
}

}  // namespace

Data Conversation::segment(End sender, uint8_t flags, Bytes payload, const TcpFields& fields) {
    const size_t header_size = 20 + fields.options.size();
    Data frame = start_frame(*this, sender, IPPROTO_TCP, header_size + payload.size());
    append_number(frame, sequence[sender], 4);
    append_number(frame, (flags & tcp::ack) != 0 ? fields.acknowledged.value_or(sequence[sender ^ 1U]) : 0,
                  4);
    append_number(frame, header_size << 10 | flags, 2);
    append_number(frame, (flags & tcp::rst) != 0 ? 0 : uint64_t{fields.window} << 32, 6);  // checksum, urgent
    frame = std::move(frame) + fields.options;
    sequence[sender] +=
        static_cast<uint32_t>(payload.size()) + ((flags & (tcp::syn | tcp::fin)) != 0 ? 1 : 0);
    return finish_frame(std::move(frame), payload, 16);
}

Data Conversation::datagram(End sender, Bytes payload) const {
    Data frame = start_frame(*this, sender, IPPROTO_UDP, 8 + payload.size());
    append_number(frame, (8 + payload.size()) << 16, 4);
    return finish_frame(std::move(frame), payload, 6);
}

}  // namespace idslb
