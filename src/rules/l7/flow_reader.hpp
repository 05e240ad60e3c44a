#pragma once

#include "rules/l7/quic_initial.hpp"
#include "rules/rule_set.hpp"

namespace idslb {

// What readers on one thread share.
struct ReadingTools {
    unsigned thread;
    QuicOpener quic{};
};

// The sequence number of a client's first byte, from its SYN or the SYN-ACK.
uint32_t first_client_sequence(Bytes frame, const ParsedPacket& packet);

// Gathers one flow's first bytes, and matches its server name and payload. Call start() first.
class FlowReader {
public:
    static constexpr unsigned max_packets = 32;

    void start(uint32_t client_start);
    // For each packet with a payload, until the result is no longer pending or has given up.
    Content read(Bytes frame, const ParsedPacket& packet, bool from_client, const RuleSet& rules,
                 ReadingTools& tools);
    const ServerName& name() const { return name_; }

private:
    uint32_t position_of(Bytes frame, const ParsedPacket& packet, bool from_client);
    bool awaits_name() const {
        return name_.status == ServerName::pending || name_.client_hello.protocol == ClientHello::connect;
    }
    void match_name(const RuleSet& rules, unsigned thread);
    void read_through_proxy(const RuleSet& rules, unsigned thread);
    void read_tcp_name(uint32_t position, Bytes payload, bool from_client);
    void read_quic_name(Bytes payload, QuicOpener& opener);
    void match_payload(uint32_t position, Bytes payload, bool from_client, const RuleSet& rules,
                       unsigned thread);

    Content content_;
    ServerName name_{ServerName::pending};
    unsigned packets_ = 0;
    std::array<const Patterns*, 2> patterns_{};
    std::array<std::optional<uint32_t>, 2> origins_;  // TCP: the first sequence number; UDP: bytes so far
    QuicOpener::ConnectionId connection_{};
    HelloAssembly hello_;
    std::array<Assembly<BypassSettings::max_payload_depth>, 2> payloads_;  // the server's, the client's
};

}  // namespace idslb
