// DNS, HTTP and TLS with Pareto-distributed responses, and attacks among them.

#include <fmt/core.h>

#include <algorithm>

#include "packet/byte_reader.hpp"
#include "replay/traffic/conversation.hpp"
#include "replay/traffic/messages.hpp"
#include "replay/traffic/workloads.hpp"

namespace idslb {

namespace {

constexpr size_t segment_size = 1460;
constexpr auto client = Conversation::client;
constexpr auto server = Conversation::server;

class Script {
public:
    struct Step {
        Data frame;
        bool is_attack;
    };

    Script(uint32_t number, uint16_t port)
        : chance_(number + 1), name_(host_name(number)), flow_(Conversation::outbound(number, port)) {}

    void dns() {
        const DnsExchange exchange = dns_exchange(chance_, name_);
        steps = {{flow_.datagram(client, exchange.query), false},
                 {flow_.datagram(server, exchange.response), false}};
    }

    void http(size_t size, bool attack_in_request, bool attack_at_end) {
        open();
        const std::string request = fmt::format(
            "GET /{} HTTP/1.1\r\nHost: {}\r\nUser-Agent: Mozilla/5.0 (X11; Linux x86_64)\r\nAccept: "
            "*/*\r\n\r\n",
            attack_in_request ? "idslb-attack" : fmt::format("files/{}", size), name_);
        say(client, bytes_of(request), attack_in_request);
        const std::string_view ending = attack_at_end ? "idslb-late-attack" : "";
        const std::string head = fmt::format(
            "HTTP/1.1 200 OK\r\nContent-Type: application/octet-stream\r\nContent-Length: {}\r\n\r\n",
            size + ending.size());
        say(server, Data() + bytes_of(head) + noise(size));
        say(server, bytes_of(ending));
        close();
    }

    void https(size_t size) {
        open();
        const Data name = Data{0, 0} + sized(2, sized(2, Data{0} + sized(2, bytes_of(name_))));
        const Data key = Data{0, 51} + sized(2, sized(2, Data{0, 29} + sized(2, noise(32))));
        say(client, hello(1, Data{0, 2, 0x13, 1, 1, 0}, name + key + Data{0, 43, 0, 3, 2, 3, 4}));
        const Data change_cipher = tls::record(tls::change_cipher, Data{1});
        say(server, hello(2, Data{0x13, 1, 0}, Data{0, 43, 0, 2, 3, 4}) + change_cipher +
                        tls::record(tls::application_data, noise(2500)));
        say(client, change_cipher + tls::record(tls::application_data, noise(53)) +
                        tls::record(tls::application_data, noise(300)));
        say(server, tls::encrypted(chance_, size));
        close();
    }

    std::vector<Step> steps;

private:
    Data noise(size_t size) { return random_bytes(chance_, size); }
    Data hello(uint8_t type, const Data& ciphers, const Data& extensions) {
        return tls::record(tls::handshake, Data{type} + sized(3, Data{3, 3} + noise(32) + Data{0} + ciphers +
                                                                     sized(2, extensions)));
    }

    void step(Conversation::End sender, uint8_t flags) {
        steps.push_back({flow_.segment(sender, flags), false});
    }
    void open() {
        step(client, tcp::syn);
        step(server, tcp::syn | tcp::ack);
        step(client, tcp::ack);
    }
    void close() {
        step(client, tcp::fin | tcp::ack);
        step(server, tcp::fin | tcp::ack);
        step(client, tcp::ack);
    }
    // Four segments in five are acknowledged, and the last always.
    void say(Conversation::End sender, Bytes data, bool is_attack = false) {
        for (size_t at = 0; at < data.size(); at += segment_size) {
            steps.push_back(
                {flow_.segment(sender, tcp::ack, data.subspan(at, std::min(segment_size, data.size() - at))),
                 is_attack});
            if (at / segment_size % 5 != 2 || at + segment_size >= data.size())
                step(sender == client ? server : client, tcp::ack);
        }
    }

    Random chance_;
    std::string name_;
    Conversation flow_;
};

// Of each 20 flows in order of size, 6 are DNS, 5 HTTP and 9 TLS.
std::vector<Script::Step> steps_of(uint32_t number, uint32_t flows) {
    constexpr std::string_view kinds = "DTHTDTHTDTHTDTHTDHDT";
    const char kind = kinds[number % kinds.size()];
    const size_t size = bounded_pareto(0.9, 4 << 10, 64 << 20, (number + 0.5) / flows);
    Script script(number, kind == 'D' ? 53 : kind == 'H' ? 80 : 443);
    if (kind == 'D') script.dns();
    if (kind == 'H') script.http(size, number % 20 == 2 && size < 16384, number % 20 == 6);
    if (kind == 'T') script.https(size);
    return std::move(script.steps);
}

}  // namespace

// Each flow is spread evenly over a chunk of the loop: short ones over a 200th, the longest over all.
PacketLoop make_heavy_tailed(uint32_t flows) {
    std::vector<std::pair<double, Script::Step>> timed;
    std::mt19937 chance(flows);
    for (uint32_t number = 0; number < flows; ++number) {
        std::vector<Script::Step> steps = steps_of(number, flows);
        const auto count = static_cast<double>(steps.size());
        const double length = std::clamp(count / 2000, 0.005, 1.0);
        double time = (1 - length) * static_cast<double>(chance()) / UINT32_MAX;
        for (Script::Step& step : steps) timed.emplace_back(time += length / count, std::move(step));
    }
    std::ranges::stable_sort(timed, {}, [](const auto& entry) { return entry.first; });
    PacketLoop packet_loop;
    for (const auto& [time, step] : timed) packet_loop.add(step.frame, step.is_attack);
    return packet_loop;
}

}  // namespace idslb
