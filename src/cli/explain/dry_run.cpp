#include "cli/explain/dry_run.hpp"

#include <map>
#include <utility>

namespace idslb {

namespace {

// The appliance's own lookup needs DPDK's runtime, which an offline command should not.
AddressTest make_address_test(const std::vector<Prefix>& prefixes) {
    const auto by_length = std::make_shared<std::map<std::pair<bool, uint8_t>, std::vector<Ipv6Address>>>();
    for (const Prefix& prefix : prefixes) (*by_length)[{prefix.ipv6, prefix.length}].push_back(prefix.bits);
    for (auto& [kind, networks] : *by_length) std::ranges::sort(networks);
    return [by_length](const FlowName& flow) {
        return std::ranges::any_of(*by_length, [&flow](const auto& group) {
            const auto is_listed = [&](unsigned end) {
                return std::ranges::binary_search(group.second,
                                                  Prefix::host(flow, end).shortened(group.first.second).bits);
            };
            return group.first.first == flow.key.is_ipv6() && (is_listed(0) || is_listed(1));
        });
    };
}

}  // namespace

DryRun::DryRun(const Settings& settings) : rules_(RuleSet::compile(settings, 1, make_address_test)) {}

void DryRun::take(const Parser& parser, Bytes frame, const ParsedPacket& packet, bool from_client,
                  Progress& flow) {
    if (flow.stage == Progress::done || packet.has(ParsedPacket::fragmented)) return;
    const PacketLayers layers(parser, frame, packet, rules_.bypass.trusted_tunnels);
    if (flow.stage == Progress::unseen) {
        const bool readable =
            packet.key.is_tcp() ? (packet.tcp_flags & tcp::syn) != 0 : packet.key.is_tcp_or_udp();
        flow = {.rule = rules_.match(layers, readable ? Content::unread() : Content()).rule,
                .id = flows_++,
                .client_start = readable ? first_client_sequence(frame, packet) : 0,
                .stage = readable ? Progress::waiting : Progress::done};
    }
    if (flow.stage == Progress::done || packet.payload_length == 0) return;
    if (std::exchange(flow.stage, Progress::reading) == Progress::waiting)
        readers_.take(flow.id, flow.slot).start(flow.client_start);
    FlowReader* reader = readers_.find(flow.id, flow.slot);
    if (reader == nullptr) {
        flow.stage = Progress::done;
        return;
    }
    const Content content = reader->read(frame, packet, from_client, rules_, readers_.tools);
    const MatchResult result = rules_.match(layers, content);
    if (flow.rule == nullptr) flow.rule = result.rule;
    if (reader->name().status == ServerName::found)
        flow.server_name = &*names_.emplace(reader->name().text()).first;
    if ((result.pending || content.name_pending) && !content.gave_up) return;
    readers_.give_back(flow.slot);
    flow.stage = Progress::done;
}

}  // namespace idslb
