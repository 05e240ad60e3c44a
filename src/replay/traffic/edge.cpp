// The traffic at the edge of an office or campus network, with attacks early and late in its flows.
// docs/performance.md describes it.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "packet/byte_reader.hpp"
#include "replay/traffic/messages.hpp"
#include "replay/traffic/tcp_script.hpp"
#include "replay/traffic/workloads.hpp"

namespace idslb {
namespace {

constexpr size_t stock_stream_depth = 1 << 20;
constexpr unsigned edge_lifetime = 16;  // loops

// One flow's trains. `rank` is 0 for the largest of its kind.
class EdgeFlow {
public:
    EdgeFlow(uint32_t number, uint32_t rank, size_t size)
        : number_(number), rank_(rank), size_(size), random_(number + 1), name_(host_name(number)) {}

    void dns() {
        const DnsExchange exchange = dns_exchange(random_, name_);
        const Conversation flow = Conversation::outbound(number_, 53);
        trains = {{{flow.datagram(client, exchange.query)}}, {{flow.datagram(server, exchange.response)}}};
    }

    void https(bool with_attacks) {
        TcpScript tcp(Conversation::outbound(number_, 443), random_, trains);
        const Data change_cipher = tls::record(tls::change_cipher, Data{1});
        tcp.say(client, tls::record(tls::handshake, tls::client_hello(random_, name_, "h2")));
        if (rank_ % 4 == 1) {
            const Data finished = change_cipher + tls::record(tls::handshake, random_bytes(random_, 40));
            tcp.say(server, tls::record(tls::handshake, tls::server_flight_12(random_, name_)));
            tcp.say(client, tls::record(tls::handshake, tls::client_key_exchange(random_)) + finished);
            tcp.say(server, finished);
        } else {
            const Data hello = tls::record(tls::handshake, tls::server_hello_13(random_));
            tcp.say(server, hello + change_cipher + tls::encrypted(random_, 3000));
            tcp.say(client, change_cipher + tls::encrypted(random_, 53));
        }
        tcp.say(client, tls::encrypted(random_, 500));
        // An answer that is longer than its heartbeat, as in Heartbleed.
        const bool leaks = with_attacks && rank_ % 16 == 5 && size_ > 64 << 10;
        const size_t before = leaks ? std::min(size_, stock_stream_depth) * 3 / 4 : size_;
        tcp.say(server, tls::encrypted(random_, before));
        if (leaks) {
            tcp.say(client, tls::record(tls::heartbeat, random_bytes(random_, 32)));
            tcp.say(server, tls::record(tls::heartbeat, random_bytes(random_, 1200)), true);
            tcp.say(server, tls::encrypted(random_, size_ - before));
        }
        tcp.close();
    }

    void http() {
        const bool is_text = rank_ % 3 != 0;
        const bool is_gzip = rank_ % 3 == 2;
        Data body = is_text ? html_text(random_, size_) : random_bytes(random_, size_);
        if (is_gzip) body = gzipped(body);
        const bool is_attack = rank_ % 8 == 7;
        const std::string_view ending =
            !is_gzip && size_ > stock_stream_depth + 65536 ? "idslb-deep-attack" : "";
        TcpScript tcp(Conversation::outbound(number_, 80), random_, trains);
        tcp.say(client,
                bytes_of(fmt::format(
                    "GET /{} HTTP/1.1\r\nHost: {}\r\nUser-Agent: Mozilla/5.0 (X11; Linux x86_64)\r\n"
                    "Accept: */*\r\nAccept-Encoding: gzip\r\n\r\n",
                    is_attack ? "idslb-attack" : fmt::format("files/{}", size_), name_)),
                is_attack);
        const std::string head = fmt::format(
            "HTTP/1.1 200 OK\r\nServer: nginx\r\nContent-Type: {}\r\n{}Content-Length: {}\r\n\r\n",
            is_text ? "text/html" : "application/octet-stream", is_gzip ? "Content-Encoding: gzip\r\n" : "",
            body.size() + ending.size());
        tcp.say(server, Data() + bytes_of(head) + body);
        tcp.say(server, bytes_of(ending), true);
        tcp.close();
    }

    void quic() {
        const Conversation flow = Conversation::outbound(number_, 443);
        const std::array ids{random_bytes(random_, 8), random_bytes(random_, 8)};
        const auto handshake = [&](Conversation::End sender, size_t size) {
            return Data{0xe0, 0, 0, 0, 1} + sized(1, ids[sender ^ 1U]) + sized(1, ids[sender]) +
                   number_in(2, 0x4000 | size) + random_bytes(random_, size);
        };
        const auto short_header = [&](Conversation::End sender, Bytes body) {
            return flow.datagram(sender, number_in(1, 0x40 | (random_() & 0x3f)) + ids[sender ^ 1U] + body);
        };
        const Data request = quic_initial(false, ids[0], ids[1], tls::client_hello(random_, name_, "h3"));
        const Data answer = quic_initial(true, ids[0], ids[1], tls::server_hello_13(random_));
        trains.push_back({{flow.datagram(client, request)}});
        trains.push_back({{flow.datagram(server, answer + handshake(server, 1000)),
                           flow.datagram(server, handshake(server, 1200))}});
        trains.push_back({{flow.datagram(client, handshake(client, 60)),
                           short_header(client, random_bytes(random_, 400))}});
        constexpr size_t payload = 1341;
        for (size_t left = (size_ + payload - 1) / payload; left != 0;) {
            Train data;
            Train acks;
            for (; left != 0 && data.frames.size() < 16; --left) {
                data.frames.push_back(short_header(server, random_bytes(random_, payload)));
                if (left % 2 == 1) acks.frames.push_back(short_header(client, random_bytes(random_, 26)));
            }
            trains.insert(trains.end(), {std::move(data), std::move(acks)});
        }
        if (rank_ % 16 == 0)
            trains.push_back({{short_header(server, hidden("idslb-quic-attack", payload))}, true});
    }

    // Calls go both ways in small packets. The larger flows are video, and come from the server.
    void rtp() {
        const Conversation flow =
            Conversation::outbound(number_, static_cast<uint16_t>(20000 + number_ % 5000 * 2));
        const bool is_video = size_ > 256 << 10;
        const size_t payload = is_video ? 1100 : 160;
        const auto packet = [&](size_t index, Bytes body) {
            const bool from_server = is_video ? index != 0 : index % 2 == 1;
            return flow.datagram(from_server ? server : client,
                                 Data{0x80, static_cast<uint8_t>(is_video ? 96 : 8)} +
                                     number_in(2, 30000 + index) + number_in(4, index * 160) +
                                     number_in(4, number_ * 2654435761U) + body);
        };
        const size_t count = size_ / payload;
        for (size_t index = 0; index < count; ++index) {
            if (!is_video || index % 8 == 0) trains.emplace_back();
            trains.back().frames.push_back(packet(index, random_bytes(random_, payload)));
        }
        if (rank_ % 8 == 0) trains.push_back({{packet(count, hidden("idslb-udp-attack", payload))}, true});
    }

    std::vector<Train> trains;

private:
    static constexpr auto client = Conversation::client;
    static constexpr auto server = Conversation::server;

    Data hidden(std::string_view marker, size_t size) {
        Data data = random_bytes(random_, size);
        std::ranges::copy(marker, data.begin() + static_cast<long>(size / 2));
        return data;
    }

    uint32_t number_;
    uint32_t rank_;
    size_t size_;
    Random random_;
    std::string name_;
};

// Trains by the time, in loops, at which they are sent.
class Schedule {
public:
    void spread(std::vector<Train> trains, double lifetime) {
        const double start = static_cast<double>(random_() >> 11) / static_cast<double>(1ULL << 53);
        const double gap = lifetime / static_cast<double>(trains.size() - 1);
        for (size_t i = 0; i < trains.size(); ++i)
            timed_.emplace_back(start + gap * static_cast<double>(i), std::move(trains[i]));
    }

    PacketLoop to_packet_loop() {
        std::ranges::stable_sort(timed_, {},
                                 [](const auto& entry) { return entry.first - std::floor(entry.first); });
        PacketLoop packet_loop;
        for (auto& [time, train] : timed_) {
            for (const Data& frame : std::exchange(train.frames, {}))
                packet_loop.add(frame, std::exchange(train.starts_with_attack, false),
                                static_cast<unsigned>(time));
        }
        return packet_loop;
    }

private:
    Random random_;
    std::vector<std::pair<double, Train>> timed_;
};

}  // namespace

PacketLoop make_edge(uint32_t flows) {
    enum Kind : uint8_t { dns, https, quic, http, rtp };
    constexpr auto percent_up_to = std::to_array<uint32_t>({35, 78, 91, 97, 100});
    const auto kind_of = [&](uint32_t number) {
        return static_cast<Kind>(std::ranges::upper_bound(percent_up_to, number * 37 % 100) -
                                 percent_up_to.begin());
    };
    std::array<uint32_t, percent_up_to.size()> counts{};
    std::array<uint32_t, percent_up_to.size()> made{};
    for (uint32_t number = 0; number < flows; ++number) ++counts[kind_of(number)];

    Schedule schedule;
    for (uint32_t number = 0; number < flows; ++number) {
        const Kind kind = kind_of(number);
        const uint32_t rank = made[kind]++;
        EdgeFlow flow(number, rank, bounded_pareto(0.7, 8 << 10, 64 << 20, 1 - (rank + 0.5) / counts[kind]));
        switch (kind) {
            case dns: flow.dns(); break;
            case https: flow.https(true); break;
            case quic: flow.quic(); break;
            case http: flow.http(); break;
            case rtp: flow.rtp(); break;
        }
        schedule.spread(std::move(flow.trains), kind == dns ? 0.01 : edge_lifetime);
    }
    return schedule.to_packet_loop();
}

PacketLoop make_bulk_tls(uint32_t flows) {
    Schedule schedule;
    for (uint32_t number = 0; number < flows; ++number) {
        EdgeFlow flow(number, number, 32 << 20);
        flow.https(false);
        schedule.spread(std::move(flow.trains), 2);
    }
    return schedule.to_packet_loop();
}

}  // namespace idslb
