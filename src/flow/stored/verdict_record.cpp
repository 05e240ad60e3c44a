#include "flow/stored/verdict_record.hpp"

#include "base/json.hpp"
#include "packet/prefix.hpp"

namespace idslb {
namespace {

struct BadRecord : std::exception {};

void require_in_record(bool holds) {
    if (!holds) throw BadRecord();
}

uint64_t number_in_record(const Json& value, unsigned bits) {
    require_in_record(value.is_number_unsigned() && value.get<uint64_t>() >> bits == 0);
    return value.get<uint64_t>();
}

struct RecordedEnd {
    Prefix host;
    uint64_t port;
};

RecordedEnd end_in_record(const Json& end) {
    const auto host = Prefix::parse(end.at(0).get<std::string>());
    if (!host || host->length != (host->ipv6 ? 128 : 32)) throw BadRecord();
    return {*host, number_in_record(end.at(1), 16)};
}

void read_flow_of_record(const Json& record, StoredVerdict& verdict) {
    std::array ends{end_in_record(record.at("client")), end_in_record(record.at("server"))};
    require_in_record(ends[0].host.ipv6 == ends[1].host.ipv6);
    verdict.client = std::tie(ends[0].host, ends[0].port) > std::tie(ends[1].host, ends[1].port) ? 1 : 0;
    if (verdict.client == 1) std::swap(ends[0], ends[1]);

    FlowKey& key = verdict.name.key;
    key.service = number_in_record(record.at("protocol"), 8) << FlowKey::protocol_shift;
    key.service |= ends[0].port << 16 | ends[1].port;
    if (ends[0].host.ipv6) {
        key.service |= FlowKey::ipv6_bit;
        verdict.name.ipv6 = {ends[0].host.bits, ends[1].host.bits};
    } else {
        key.addresses = ends[0].host.bits[0] | ends[1].host.bits[0] >> 32;
    }
    if (record.value("tunnel", false)) key.service |= 1ULL << FlowKey::depth_shift;
    if (!record.contains("vlans")) return;
    const Json& vlans = record["vlans"];
    require_in_record(key.depth() == 0 && vlans.is_array() && vlans.size() <= FlowKey::max_vlans);
    for (size_t layer = 0; layer < vlans.size(); ++layer)
        key.context |= number_in_record(vlans[layer], FlowKey::vlan_bits) << (layer * FlowKey::vlan_bits);
}

void read_reasons_of_record(const Json& record, StoredVerdict& verdict) {
    require_in_record(record["for"].is_array() && !record["for"].empty());
    for (const Json& reason : record["for"]) {
        if (reason == "drop") {
            verdict.had_drop = true;
            if (record.contains("sid"))
                verdict.sid = static_cast<uint32_t>(number_in_record(record["sid"], 32));
        } else if (reason == "suricata") {
            verdict.blocked_by_worker = true;
        } else if (reason == "command") {
            verdict.blocked_by_command = true;
        } else {
            verdict.rule = static_cast<uint32_t>(number_in_record(record.at("rule"), 32));
            require_in_record(reason == "rule" && verdict.rule != 0);
        }
    }
    verdict.is_established = record.value("established", false);
    verdict.is_for_any_vlan = record.value("any_vlan", false);
}

}  // namespace

Json record_of_verdict(const StoredVerdict& verdict) {
    const FlowKey& key = verdict.name.key;
    const auto end = [&](unsigned which) {
        return Json::array({verdict.name.address(which), key.port(which)});
    };
    Json record{
        {"protocol", key.protocol()}, {"client", end(verdict.client)}, {"server", end(verdict.client ^ 1U)}};
    if (key.depth() != 0) record["tunnel"] = true;
    for (unsigned layer = 0; key.context >> (layer * FlowKey::vlan_bits) != 0; ++layer)
        record["vlans"].push_back(key.vlan(layer));
    if (verdict.is_established) record["established"] = true;
    if (verdict.is_for_any_vlan) record["any_vlan"] = true;
    if (verdict.had_drop) record["for"].push_back("drop");
    if (verdict.blocked_by_worker) record["for"].push_back("suricata");
    if (verdict.blocked_by_command) record["for"].push_back("command");
    if (verdict.rule != 0) record["for"].push_back("rule");
    if (verdict.sid != 0) record["sid"] = verdict.sid;
    if (verdict.rule != 0) record["rule"] = verdict.rule;
    return record;
}

std::optional<StoredVerdict> verdict_of_record(const Json& record) {
    StoredVerdict verdict;
    try {
        read_flow_of_record(record, verdict);
        if (record.contains("for")) read_reasons_of_record(record, verdict);
    } catch (const Json::exception&) {
        return std::nullopt;
    } catch (const BadRecord&) {
        return std::nullopt;
    }
    return verdict;
}

}  // namespace idslb
