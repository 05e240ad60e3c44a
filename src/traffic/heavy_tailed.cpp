// DNS, HTTP and TLS with Pareto-distributed responses, and attacks among them.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "match/byte_reader.hpp"
#include "traffic/conversation.hpp"
#include "traffic/workloads.hpp"

namespace idslb {

namespace {

constexpr double shape = 0.9;
constexpr double least_response = 4 << 10;
constexpr double most_response = 64 << 20;
constexpr size_t segment_size = 1460;
constexpr auto client = Conversation::client;
constexpr auto server = Conversation::server;

// Evenly spaced quantiles, so that a small tape has the same tail as a large one.
size_t response_size(double quantile) {
    const double cut = std::pow(least_response / most_response, shape);
    return static_cast<size_t>(least_response / std::pow(1 - quantile * (1 - cut), 1 / shape));
}

Data operator+(Data left, Bytes right) {
    left.insert(left.end(), right.begin(), right.end());
    return left;
}

Data sized(unsigned width, Bytes body) {
    Data data;
    append_number(data, body.size(), width);
    return data + body;
}

Data tls_record(uint8_t type, Bytes body) {
    return Data{type, 3, 3} + sized(2, body);
}

class Script {
public:
    struct Step {
        Data frame;
        bool is_attack;
    };

    Script(uint32_t number, uint16_t port)
        : chance_(number + 1),
          name_(fmt::format("host{}.site{}.example", number % 97, number % 13)),
          flow_{{0x0a01'0000 + number % 65521, 0xc612'0001 + number % 251},
                {static_cast<uint16_t>(10000 + number % 50021), port}} {}

    void dns() {
        Data question;
        for (size_t at = 0, dot = 0; dot != std::string::npos; at = dot + 1) {
            dot = name_.find('.', at);
            question = question + sized(1, bytes_of(name_.substr(at, dot - at)));
        }
        question = question + Data{0, 0, 1, 0, 1};
        const Data id = noise(2);
        steps.push_back({flow_.datagram(client, id + Data{1, 0, 0, 1, 0, 0, 0, 0, 0, 0} + question), false});
        const Data answer{0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 198, 18, 0, 1};
        steps.push_back(
            {flow_.datagram(server, id + Data{0x81, 0x80, 0, 1, 0, 1, 0, 0, 0, 0} + question + answer),
             false});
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

    void tls(size_t size) {
        open();
        const Data name = Data{0, 0} + sized(2, sized(2, Data{0} + sized(2, bytes_of(name_))));
        const Data key = Data{0, 51} + sized(2, sized(2, Data{0, 29} + sized(2, noise(32))));
        say(client, hello(1, Data{0, 2, 0x13, 1, 1, 0}, name + key + Data{0, 43, 0, 3, 2, 3, 4}));
        const Data change_cipher = tls_record(20, Data{1});
        say(server, hello(2, Data{0x13, 1, 0}, Data{0, 43, 0, 2, 3, 4}) + change_cipher +
                        tls_record(23, noise(2500)));
        say(client, change_cipher + tls_record(23, noise(53)) + tls_record(23, noise(300)));
        Data response;
        for (size_t at = 0; at < size; at += 16384)
            response = std::move(response) + tls_record(23, noise(std::min<size_t>(16384, size - at)));
        say(server, response);
        close();
    }

    std::vector<Step> steps;

private:
    Data noise(size_t size) {
        Data data(size + 8);
        for (size_t at = 0; at < size; at += 8) {
            const uint64_t word = chance_();
            std::memcpy(&data[at], &word, sizeof word);
        }
        data.resize(size);
        return data;
    }
    Data hello(uint8_t type, const Data& ciphers, const Data& extensions) {
        return tls_record(
            22, Data{type} + sized(3, Data{3, 3} + noise(32) + Data{0} + ciphers + sized(2, extensions)));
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

    std::mt19937_64 chance_;
    std::string name_;
    Conversation flow_;
};

// Of each 20 flows in order of size, 6 are DNS, 5 HTTP and 9 TLS.
std::vector<Script::Step> steps_of(uint32_t number, uint32_t flows) {
    constexpr std::string_view kinds = "DTHTDTHTDTHTDTHTDHDT";
    const char kind = kinds[number % kinds.size()];
    const size_t size = response_size((number + 0.5) / flows);
    Script script(number, kind == 'D' ? 53 : kind == 'H' ? 80 : 443);
    if (kind == 'D') script.dns();
    if (kind == 'H') script.http(size, number % 20 == 2 && size < 16384, number % 20 == 6);
    if (kind == 'T') script.tls(size);
    return std::move(script.steps);
}

}  // namespace

// Each flow is spread evenly over a stretch of the tape: short ones over a 200th, the longest over all.
Tape make_heavy_tailed(uint32_t flows) {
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
    Tape tape;
    for (const auto& [time, step] : timed) tape.add(step.frame, step.is_attack);
    return tape;
}

}  // namespace idslb
