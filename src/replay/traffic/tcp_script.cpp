#include "replay/traffic/tcp_script.hpp"

#include "packet/parsed_packet.hpp"

namespace idslb {
namespace {

constexpr size_t full_segment = 1448;
constexpr size_t flight_segments = 16;
constexpr uint8_t window_scale = 7;
constexpr std::array<uint32_t, 2> receive_windows{256 << 10, 64 << 10};

Conversation::End other_end(Conversation::End end) {
    return end == Conversation::client ? Conversation::server : Conversation::client;
}

}  // namespace

TcpScript::TcpScript(const Conversation& flow, Random& random, std::vector<Train>& trains)
    : flow_(flow), random_(random), trains_(trains) {
    for (uint32_t& first : flow_.sequence) first = static_cast<uint32_t>(random());
    const Data offers{2, 4, 0x05, 0xb4, 1, 1, 4, 2, 1, 3, 3, window_scale};  // MSS, SACK, window scale
    trains_.emplace_back();
    add(Conversation::client, tcp::syn, {}, {}, offers);
    trains_.emplace_back();
    add(Conversation::server, tcp::syn | tcp::ack, {}, {}, offers);
    trains_.emplace_back();
    add(Conversation::client, tcp::ack);
}

void TcpScript::add(Conversation::End sender, uint8_t flags, Bytes payload,
                    std::optional<uint32_t> acknowledged, Bytes more_options) {
    timestamps_[sender] = static_cast<uint32_t>(1'000'000 * (sender + 1U) + 10 * trains_.size());
    const TcpFields fields{
        acknowledged,
        static_cast<uint16_t>((flags & tcp::syn) != 0 ? 64240 : receive_windows[sender] >> window_scale),
        Data{1, 1, 8, 10} + number_in(4, timestamps_[sender]) + number_in(4, timestamps_[other_end(sender)]) +
            more_options};
    trains_.back().frames.push_back(flow_.segment(sender, flags, payload, fields));
}

void TcpScript::send_flight(Conversation::End sender, Bytes data, bool is_attack) {
    const uint32_t start = flow_.sequence[sender];
    const size_t count = (data.size() + full_segment - 1) / full_segment;
    const auto edge = [&](size_t index) {
        return start + static_cast<uint32_t>(std::min(index * full_segment, data.size()));
    };
    const auto send = [&](size_t index) {
        flow_.sequence[sender] = edge(index);
        add(sender, index + 1 == count ? tcp::ack | tcp::psh : tcp::ack,
            data.subspan(index * full_segment, edge(index + 1) - edge(index)));
    };
    const size_t lost = is_attack ? count : std::min<size_t>(random_() % 1000, count);
    const bool sensor_saw_it = random_() % 2 == 0;

    trains_.push_back({{}, is_attack});
    for (size_t index = 0; index < count; ++index) {
        if (index != lost || sensor_saw_it) send(index);
    }
    trains_.emplace_back();
    for (size_t received = 1; received <= count; ++received) {
        if (received <= lost && (received % 2 == 0 || received == lost))
            add(other_end(sender), tcp::ack, {}, edge(received));
        if (received > lost + 1) {
            add(other_end(sender), tcp::ack, {}, edge(lost),
                Data{1, 1, 5, 10} + number_in(4, edge(lost + 1)) + number_in(4, edge(received)));
        }
    }
    if (lost == count) return;
    trains_.emplace_back();
    send(lost);
    flow_.sequence[sender] = edge(count);
    trains_.emplace_back();
    add(other_end(sender), tcp::ack);
}

void TcpScript::say(Conversation::End sender, Bytes data, bool is_attack) {
    constexpr size_t flight = flight_segments * full_segment;
    for (size_t at = 0; at < data.size(); at += flight)
        send_flight(sender, data.subspan(at, std::min(flight, data.size() - at)), is_attack && at == 0);
}

void TcpScript::close() {
    for (const auto sender : {Conversation::client, Conversation::server}) {
        trains_.emplace_back();
        add(sender, tcp::fin | tcp::ack);
    }
    trains_.emplace_back();
    add(Conversation::client, tcp::ack);
}

}  // namespace idslb
