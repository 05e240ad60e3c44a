// What the emulated NIC does to frames.
#include <fmt/core.h>
#include <rte_thash.h>
#include <sys/socket.h>

#include "nic.hpp"

using idslb::Bytes;

uint16_t Rss::queue_for(const Headers& headers) const {
    if (table.empty() || headers.version == 0) return 0;
    const bool v4 = headers.version == 4;
    const uint64_t tcp = v4 ? RTE_ETH_RSS_NONFRAG_IPV4_TCP : RTE_ETH_RSS_NONFRAG_IPV6_TCP;
    const uint64_t udp = v4 ? RTE_ETH_RSS_NONFRAG_IPV4_UDP : RTE_ETH_RSS_NONFRAG_IPV6_UDP;
    const uint64_t other = v4 ? RTE_ETH_RSS_NONFRAG_IPV4_OTHER : RTE_ETH_RSS_NONFRAG_IPV6_OTHER;
    const bool with_ports =
        !headers.transport.empty() && (types & (headers.protocol == IPPROTO_TCP ? tcp : udp)) != 0;
    if (!with_ports &&
        (types & ((v4 ? RTE_ETH_RSS_IPV4 : RTE_ETH_RSS_IPV6) | (headers.transport.empty() ? other : 0))) == 0)
        return 0;

    std::vector<uint32_t> words;
    for (size_t at = 0; at < headers.addresses.size(); at += 4)
        words.push_back(idslb::be32(headers.addresses, at));
    if (with_ports) words.push_back(idslb::be32(headers.transport, 0));
    return table[rte_softrss(words.data(), static_cast<uint32_t>(words.size()), key.data()) % table.size()];
}

bool Masked::matches(Bytes header) const {
    for (size_t i = 0; i < mask.size(); ++i) {
        if (mask[i] != 0 && (i >= header.size() || (header[i] & mask[i]) != spec[i])) return false;
    }
    return true;
}

bool Pattern::matches(const Headers& headers) const {
    if ((tagged && *tagged == headers.vlans.empty()) || headers.vlans.size() < vlans.size()) return false;
    if (more_vlans && *more_vlans != (headers.vlans.size() > vlans.size())) return false;
    for (size_t i = 0; i < vlans.size(); ++i) {
        if ((headers.vlans[i] & vlans[i].second) != vlans[i].first) return false;
    }
    if (version != 0 && (version != headers.version || !ip.matches(headers.ip))) return false;
    return protocol == 0 || (protocol == headers.protocol && !headers.transport.empty() &&
                             transport.matches(headers.transport));
}

namespace {

rte_flow* first_match(std::list<rte_flow>& rules, std::optional<uint32_t> group, const Headers& headers) {
    rte_flow* best = nullptr;
    for (rte_flow& rule : rules) {
        const bool better = best == nullptr || rule.attributes.priority < best->attributes.priority;
        if (better && group.value_or(rule.attributes.group) == rule.attributes.group &&
            rule.pattern.matches(headers))
            best = &rule;
    }
    return best;
}

// Nothing means that the frame is dropped.
std::optional<uint16_t> choose_queue(Nic& nic, Bytes frame) {
    const Headers headers(frame);
    for (uint32_t group = 0;;) {
        rte_flow* rule =
            first_match(nic.rules, nic.model == Model::mlx5 ? std::optional(group) : std::nullopt, headers);
        if (rule == nullptr) return group == 0 ? std::optional(nic.rss.queue_for(headers)) : std::nullopt;
        rule->live = {rule->live[0] + 1, rule->live[1] + frame.size()};
        rule->last_hit = idslb::monotonic_time();
        switch (rule->disposition) {
            case rte_flow::Disposition::jump: group = rule->target; break;
            case rte_flow::Disposition::queue: return rule->target;
            case rte_flow::Disposition::rss: return rule->rss.queue_for(headers);
            default: return std::nullopt;
        }
    }
}

}  // namespace

void Nic::take_frame(const WireHeader& header, Bytes frame) {
    if (!started || !link_is_up() || (!promiscuous && (frame[0] & 1) == 0)) return;
    if (frame.size() > device->data->mtu + size_t{22}) {
        ++stats.ierrors;
        return;
    }
    const auto chosen = choose_queue(*this, frame);
    if (!chosen) {
        ++dropped_by_rules;
        return;
    }
    if (const auto peer = rx.at(*chosen).hairpin) {
        Nic& other = *all.at(peer->port);
        if (other.tx.at(peer->queue).bound && other.link_is_up() &&
            other.send(WireHeader::frame, WireHeader::hairpin, frame))
            ++hairpinned;
        return;
    }
    Queue& queue = rx.at(header.queue == WireHeader::by_rss ? *chosen : static_cast<uint16_t>(header.queue));
    if (queue.frames.size() < queue.size) {
        queue.frames.push_back({{frame.begin(), frame.end()},
                                header.timestamp != 0 ? header.timestamp : idslb::monotonic_time()});
    } else {
        ++stats.imissed;
    }
}

void Nic::run_hardware() {
    std::vector<uint8_t> buffer(1 << 16);
    for (ssize_t size = 0; (size = TEMP_FAILURE_RETRY(recv(wire.get(), buffer.data(), buffer.size(), 0))) >=
                           ssize_t{sizeof(WireHeader)};) {
        const Bytes message(buffer.data(), static_cast<size_t>(size));
        const auto header = idslb::load<WireHeader>(message, 0);
        const std::scoped_lock guard(lock);
        if (header.kind == WireHeader::frame) take_frame(header, message.subspan(sizeof header));
        if (header.kind == WireHeader::carrier) carrier = header.queue != 0;
        if (header.kind == WireHeader::hold) paused = header.queue != 0;
        if (header.kind == WireHeader::stop_port) stop();
        if (header.kind != WireHeader::describe) continue;
        const std::string text = describe();
        send(WireHeader::describe, 0, {reinterpret_cast<const uint8_t*>(text.data()), text.size()});
    }
}

void Nic::stop() {
    started = false;
    rules.clear();
}

bool Nic::send(WireHeader::Kind kind, int16_t queue, Bytes bytes) const {
    WireHeader header{kind, queue, 0, idslb::monotonic_time()};
    std::array<iovec, 2> parts{
        {{&header, sizeof header}, {const_cast<uint8_t*>(bytes.data()), bytes.size()}}};
    msghdr message{};
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    return sendmsg(wire.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

std::string Nic::describe() const {
    size_t waiting = 0;
    for (const auto& [id, queue] : rx) waiting += queue.frames.size();
    std::string ports;
    for (const rte_flow& rule : rules) {
        if (rule.pattern.transport.spec.size() < 4) continue;
        ports +=
            fmt::format("{}[{},{}]", ports.empty() ? "" : ",", idslb::be16(rule.pattern.transport.spec, 0),
                        idslb::be16(rule.pattern.transport.spec, 2));
    }
    const rte_eth_conf& conf = device->data->dev_conf;
    return fmt::format(
        R"({{"enabled":{},"promiscuous":{},"pause_frames":{},"mtu":{},"rx_offloads":{},"tx_offloads":{},"rx_descriptors":{},)"
        R"("waiting":{},"rules":{},"rule_ports":[{}],"rules_refused":{},"dropped_by_rules":{},"hairpinned":{}}})",
        enabled, promiscuous, pause_frames, device->data->mtu, conf.rxmode.offloads, conf.txmode.offloads,
        rx.empty() ? 0 : rx.begin()->second.size, waiting, rules.size(), ports, rules_refused,
        dropped_by_rules, hairpinned);
}
