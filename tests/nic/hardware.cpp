// What the emulated NIC does to frames.
#include <fmt/core.h>
#include <rte_thash.h>
#include <sys/socket.h>

#include <algorithm>
#include <numeric>

#include "nic.hpp"

using idslb::Bytes;

uint16_t Rss::queue_for(const Headers& headers) const {
    if (table.empty() || headers.version == 0) return 0;
    const bool v4 = headers.version == 4;
    const uint64_t tcp = v4 ? RTE_ETH_RSS_NONFRAG_IPV4_TCP : RTE_ETH_RSS_NONFRAG_IPV6_TCP;
    const uint64_t udp = v4 ? RTE_ETH_RSS_NONFRAG_IPV4_UDP : RTE_ETH_RSS_NONFRAG_IPV6_UDP;
    const uint64_t other = v4 ? RTE_ETH_RSS_NONFRAG_IPV4_OTHER : RTE_ETH_RSS_NONFRAG_IPV6_OTHER;
    const uint64_t fragment = v4 ? RTE_ETH_RSS_FRAG_IPV4 : RTE_ETH_RSS_FRAG_IPV6;
    const uint64_t type = headers.is_fragment               ? fragment
                          : headers.transport.empty()       ? other
                          : headers.protocol == IPPROTO_TCP ? tcp
                                                            : udp;
    if (((types | types_without_ports) & (type | (v4 ? RTE_ETH_RSS_IPV4 : RTE_ETH_RSS_IPV6))) == 0)
        return table[0];
    const bool with_ports = (types & type & (tcp | udp)) != 0;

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
    if (fragment && *fragment != headers.is_fragment) return false;
    // A TCP item is only the protocol's number, so it takes fragments (mlx5/mlx5_flow_dv.c:9671).
    return (protocol == 0 || protocol == headers.protocol) && transport.matches(headers.transport) &&
           destination.matches(headers.destination);
}

namespace {

rte_flow* first_match(Nic& nic, uint32_t group, const Headers& headers) {
    rte_flow* best = nullptr;
    for (std::list<rte_flow>* rules : {&nic.rules, &nic.destroyed_rules}) {
        for (rte_flow& rule : *rules) {
            const bool better = best == nullptr || rule.attributes.priority < best->attributes.priority;
            if (better && (nic.model != Model::mlx5 || rule.attributes.group == group) &&
                rule.disposition != rte_flow::Disposition::hash_only && rule.pattern.matches(headers))
                best = &rule;
        }
    }
    return best;
}

uint16_t queue_by_rss(const Nic& nic, const Headers& headers) {
    Rss rss = nic.rss;
    if (nic.model == Model::i40e) rss.types &= ~RTE_ETH_RSS_IPV4;  // it offers that, and means IPV4_OTHER
    constexpr uint64_t addresses_only = RTE_ETH_RSS_L3_SRC_ONLY | RTE_ETH_RSS_L3_DST_ONLY;
    for (const rte_flow& rule : nic.rules) {
        if (rule.disposition != rte_flow::Disposition::hash_only) continue;
        ((rule.rss.types & addresses_only) == addresses_only ? rss.types_without_ports : rss.types) |=
            rule.rss.types;
    }
    if (nic.fault == "ignores_key") std::iota(rss.key.begin(), rss.key.end(), 77);
    if (nic.fault == "hashes_ports") rss.types |= RTE_ETH_RSS_TCP;
    return nic.fault == "ignores_table" ? 0 : rss.queue_for(headers);
}

// Nothing means that the frame is dropped. mlx5's address filter is itself a rule, below all of ours.
std::optional<uint16_t> choose_queue(Nic& nic, Bytes frame) {
    const Headers headers(frame);
    const bool is_wanted = nic.promiscuous || std::ranges::count(headers.destination, 0xff) == 6 ||
                           std::ranges::equal(headers.destination, nic.device->data->mac_addrs->addr_bytes);
    if (!is_wanted && nic.model != Model::mlx5) return std::nullopt;
    nic.destroyed_rules.remove_if(
        [](const rte_flow& rule) { return rule.gone_at < idslb::monotonic_time(); });
    for (uint32_t group = 0;;) {
        rte_flow* rule = first_match(nic, group, headers);
        if (rule == nullptr)
            return group == 0 && is_wanted ? std::optional(queue_by_rss(nic, headers)) : std::nullopt;
        rule->live = {rule->live[0] + 1, rule->live[1] + frame.size()};
        rule->last_hit = idslb::monotonic_time();
        switch (rule->disposition) {
            case rte_flow::Disposition::jump: group = rule->target; break;
            case rte_flow::Disposition::queue: return rule->target;
            case rte_flow::Disposition::rss: return rule->rss.queue_for(headers);
            default: ++nic.dropped_by_rules; return std::nullopt;
        }
    }
}

}  // namespace

void Nic::take_frame(const WireHeader& header, Bytes frame) {
    if (!started || !link_is_up()) return;
    ++frames_in;
    if (losing_at == Loss::port_buffer || losing_at == Loss::bad_crc) return lose(losing_at);
    if (frame.size() > (fault == "no_jumbo" ? 1500 : device->data->mtu) + size_t{22})
        return lose(Loss::too_long);
    const auto chosen = choose_queue(*this, frame);
    if (!chosen) return;
    if (const auto peer = rx.at(*chosen).hairpin) {  // after the rule has counted it
        Nic& other = *all.at(peer->port);
        const bool sent = losing_at != Loss::hairpin_queue && fault != "hairpin_drops" &&
                          other.tx.at(peer->queue).bound && other.link_is_up() &&
                          other.transmit(WireHeader::hairpin, frame);
        hairpinned += sent ? 1 : 0;
        return sent ? void() : lose(Loss::hairpin_queue);
    }
    Queue& queue = rx.at(header.queue == WireHeader::by_rss ? *chosen : static_cast<uint16_t>(header.queue));
    if (queue.frames.size() >= queue.size) return lose(Loss::rx_queue);
    std::vector<uint8_t> bytes(frame.begin(), frame.end());
    if (fault == "strips_tags" && !Headers(frame).vlans.empty())
        bytes.erase(bytes.begin() + 12, bytes.begin() + 16);
    if (fault == "corrupts" && bytes.size() == 1514) bytes.back() ^= 1;
    queue.frames.push_back(
        {std::move(bytes), header.timestamp != 0 ? header.timestamp : idslb::monotonic_time()});
}

bool Nic::transmit(int16_t queue, Bytes frame) {
    if (losing_at == Loss::tx_buffer) {
        lose(losing_at);
        return true;
    }
    const bool sent = send(WireHeader::frame, queue, frame);
    frames_out += sent ? 1 : 0;
    return sent;
}

void Nic::set_enabled(bool value) {
    enabled = value;
    send(WireHeader::carrier, drives_cable() ? 1 : 0, {});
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
        if (header.kind == WireHeader::lose) losing_at = static_cast<Loss>(header.queue);
        if (header.kind != WireHeader::describe) continue;
        const std::string text = describe();
        send(WireHeader::describe, 0, {reinterpret_cast<const uint8_t*>(text.data()), text.size()});
    }
}

void Nic::stop() {
    started = false;
    rules.clear();
    destroyed_rules.clear();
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
        R"("frames_in":{},"frames_out":{},"lost":{},"hairpin_queues":{},)"
        R"("waiting":{},"rules":{},"rule_ports":[{}],"rules_refused":{},"dropped_by_rules":{},"hairpinned":{}}})",
        enabled, promiscuous, pause_frames, device->data->mtu, conf.rxmode.offloads, conf.txmode.offloads,
        rx.empty() ? 0 : rx.begin()->second.size, frames_in, frames_out,
        std::reduce(lost.begin(), lost.end()),
        std::ranges::count_if(rx, [](const auto& queue) { return queue.second.hairpin.has_value(); }),
        waiting, rules.size(), ports, rules_refused, dropped_by_rules, hairpinned);
}
