#include "rules/l7/flow_reader.hpp"
#include <utility>

namespace idslb {

namespace {

// No protocol that names its server lets that server say this much first.
constexpr uint32_t max_banner = 4096;

uint32_t data_sequence(Bytes frame, const ParsedPacket& packet) {
    return be32(frame, packet.transport_offset + 4U) + ((packet.tcp_flags & tcp::syn) != 0 ? 1 : 0);
}

}  // namespace

uint32_t first_client_sequence(Bytes frame, const ParsedPacket& packet) {
    if (!packet.key.is_tcp()) return 0;
    return tcp::is_syn_ack(packet.tcp_flags) ? be32(frame, packet.transport_offset + 8U)
                                             : data_sequence(frame, packet);
}

void FlowReader::start(uint32_t client_start) {
    content_ = Content::unread();
    name_ = ServerName(ServerName::pending);
    packets_ = 0;
    origins_ = {std::nullopt, client_start};
    connection_.size = 0;
    hello_.reset();
    for (auto& payload : payloads_) payload.reset();
}

// A server's stream starts where the client's acknowledgement, or its own first segment, says.
uint32_t FlowReader::position_of(Bytes frame, const ParsedPacket& packet, bool from_client) {
    std::optional<uint32_t>& origin = origins_[from_client ? 1 : 0];
    if (!packet.key.is_tcp()) {
        origin = origin.value_or(0) + packet.payload_length;
        return *origin - packet.payload_length;
    }
    if (!origins_[0] && (packet.tcp_flags & tcp::ack) != 0) {
        origins_[0] = from_client ? be32(frame, packet.transport_offset + 8U) : data_sequence(frame, packet);
    }
    return origin ? data_sequence(frame, packet) - *origin : UINT32_MAX;
}

Content FlowReader::read(Bytes frame, const ParsedPacket& packet, bool from_client, const RuleSet& rules,
                         ReadingTools& tools) {
    Bytes payload = frame.subspan(packet.payload_offset, packet.payload_length);
    uint32_t position = position_of(frame, packet, from_client);
    if (const uint32_t early = -position; early < payload.size()) {  // a receiver keeps the rest
        payload = payload.subspan(early);
        position = 0;
    }
    // What was matched before a reload names the old rules.
    const std::array patterns{rules.names.get(), rules.payloads.get()};
    if (std::exchange(patterns_, patterns) != patterns && packets_ != 0 &&
        (content_.names | content_.payloads).any()) {
        return {.name_pending = true, .payload_pending = true, .gave_up = true};
    }
    if (content_.name_pending) {
        if (packet.key.is_tcp()) {
            read_tcp_name(position, payload, from_client);
        } else if (from_client) {
            read_quic_name(payload, tools.quic);
        }
        match_name(rules, tools.thread);
        if (name_.client_hello.protocol == ClientHello::connect) read_through_proxy(rules, tools.thread);
        content_.name_pending = awaits_name();
        content_.gave_up |= content_.name_pending && packet.key.is_tcp() && hello_.is_full();
    }
    content_.payload_pending &= rules.payloads != nullptr;
    if (content_.payload_pending) match_payload(position, payload, from_client, rules, tools.thread);
    content_.gave_up |= ++packets_ >= max_packets;
    return content_;
}

void FlowReader::match_name(const RuleSet& rules, unsigned thread) {
    if (name_.status == ServerName::found && rules.names)
        rules.names->scan_name(name_.text(), thread, content_.names);
}

// The flow has two names then, and a rule may match either.
void FlowReader::read_through_proxy(const RuleSet& rules, unsigned thread) {
    const ServerName inner = find_name_after_connect(hello_.start());
    if (inner.status == ServerName::pending) return;
    name_.client_hello = inner.client_hello;
    if (inner.status != ServerName::found) return;
    name_ = inner;
    match_name(rules, thread);
}

void FlowReader::read_tcp_name(uint32_t position, Bytes payload, bool from_client) {
    if (!from_client) {
        if (hello_.is_empty() && position > max_banner) name_ = ServerName(ServerName::absent);
        return;
    }
    if (hello_.is_empty() && position == 0) {  // nearly always enough, and needs no copy
        name_ = find_server_name(payload);
        if (!awaits_name()) return;
    }
    if (hello_.add(position, payload)) {
        name_ = find_server_name(hello_.start());
    } else {
        content_.gave_up = true;
    }
}

void FlowReader::read_quic_name(Bytes payload, QuicOpener& opener) {
    switch (opener.open(payload, connection_, hello_)) {
        case QuicOpener::Result::opened: name_ = find_hello_name(hello_.start()); break;
        case QuicOpener::Result::early_data: break;
        case QuicOpener::Result::unreadable: content_.gave_up = true; break;
        case QuicOpener::Result::not_quic:
            if (connection_.size == 0) name_ = find_google_quic_name(payload);
    }
}

// Each direction is a text of its own. Matching ends when either has reached the depth.
void FlowReader::match_payload(uint32_t position, Bytes payload, bool from_client, const RuleSet& rules,
                               unsigned thread) {
    const uint32_t depth = rules.bypass.payload_depth;
    if (position >= depth) return;
    auto& stream = payloads_[from_client ? 1 : 0];
    const size_t before = stream.start().size();
    if (!stream.add(position, payload.first(std::min<size_t>(payload.size(), depth - position)))) {
        content_.gave_up = true;
    } else if (stream.start().size() > before) {
        rules.payloads->scan(stream.start(), thread, content_.payloads);
        content_.payload_pending = stream.start().size() < depth;
    }
}

}  // namespace idslb
