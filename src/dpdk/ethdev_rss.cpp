#include "dpdk/ethdev_rss.hpp"

#include "base/error.hpp"
#include "base/log.hpp"

namespace idslb {
namespace {

struct PacketType {
    rte_flow_item_type network;
    rte_flow_item_type transport;
    uint64_t rss_type;
};

// The first hash rule turns the port's own RSS off, so every type needs one.
constexpr auto packet_types = std::to_array<PacketType>({
    {RTE_FLOW_ITEM_TYPE_IPV4, RTE_FLOW_ITEM_TYPE_TCP, RTE_ETH_RSS_NONFRAG_IPV4_TCP},
    {RTE_FLOW_ITEM_TYPE_IPV4, RTE_FLOW_ITEM_TYPE_UDP, RTE_ETH_RSS_NONFRAG_IPV4_UDP},
    {RTE_FLOW_ITEM_TYPE_IPV4, RTE_FLOW_ITEM_TYPE_SCTP, RTE_ETH_RSS_NONFRAG_IPV4_SCTP},
    {RTE_FLOW_ITEM_TYPE_IPV4, RTE_FLOW_ITEM_TYPE_END, RTE_ETH_RSS_NONFRAG_IPV4_OTHER},
    {RTE_FLOW_ITEM_TYPE_IPV4, RTE_FLOW_ITEM_TYPE_END, RTE_ETH_RSS_FRAG_IPV4},
    {RTE_FLOW_ITEM_TYPE_IPV6, RTE_FLOW_ITEM_TYPE_TCP, RTE_ETH_RSS_NONFRAG_IPV6_TCP},
    {RTE_FLOW_ITEM_TYPE_IPV6, RTE_FLOW_ITEM_TYPE_UDP, RTE_ETH_RSS_NONFRAG_IPV6_UDP},
    {RTE_FLOW_ITEM_TYPE_IPV6, RTE_FLOW_ITEM_TYPE_SCTP, RTE_ETH_RSS_NONFRAG_IPV6_SCTP},
    {RTE_FLOW_ITEM_TYPE_IPV6, RTE_FLOW_ITEM_TYPE_END, RTE_ETH_RSS_NONFRAG_IPV6_OTHER},
    {RTE_FLOW_ITEM_TYPE_IPV6, RTE_FLOW_ITEM_TYPE_END, RTE_ETH_RSS_FRAG_IPV6},
});

constexpr uint64_t types_with_ports = RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_SCTP;

uint8_t key_size_of(const rte_eth_dev_info& info) {
    return info.hash_key_size != 0 ? info.hash_key_size
                                   : facts_of_driver(info.driver_name).unreported_key_size;
}

}  // namespace

uint64_t EthdevRss::types_for(const rte_eth_dev_info& info) {
    // Later i40e drivers offer plain IPv4, and mean only what is neither TCP nor UDP by it.
    const bool addresses_only = (info.flow_type_rss_offloads & RTE_ETH_RSS_IPV4) != 0 &&
                                !facts_of_driver(info.driver_name).needs_hash_rules;
    return key_size_of(info) == 0
               ? 0
               : info.flow_type_rss_offloads & (RTE_ETH_RSS_IP | (addresses_only ? 0 : types_with_ports));
}

bool EthdevRss::must_hash_ports(const rte_eth_dev_info& info) {
    const DriverFacts& facts = facts_of_driver(info.driver_name);
    if (facts.forces_tcp_hash) return (info.flow_type_rss_offloads & RTE_ETH_RSS_UDP) != 0;
    return !facts.needs_hash_rules && (types_for(info) & types_with_ports) != 0;
}

EthdevRss::EthdevRss(uint16_t port, std::string name, const rte_eth_dev_info& info, const PortSetup& setup)
    : port_(port),
      reported_key_size_(info.hash_key_size),
      name_(std::move(name)),
      spread_{.types = types_for(info)} {
    for (unsigned i = 0; i < key_size_of(info); ++i)
        spread_.key.push_back(static_cast<uint8_t>(Ownership::rss_key_word >> (i % 2 == 0 ? 8 : 0)));
    // A rule's RSS action repeats its list of queues across the table, as write_table() does.
    for (uint16_t queue = 0; queue < setup.rx_queues; ++queue) spread_.queues.push_back(queue);
}

// DPDK refuses any length but the one that the driver reports, even if that is 0 and the driver reads a whole
// key.
rte_eth_rss_conf EthdevRss::hash_settings() {
    rte_eth_rss_conf rss{};
    rss.rss_key = spread_.key.data();
    rss.rss_key_len = reported_key_size_;
    rss.rss_hf = spread_.types;
    return rss;
}

void EthdevRss::add_to(rte_eth_conf& conf) {
    conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    conf.rx_adv_conf.rss_conf = hash_settings();
}

void EthdevRss::write_key() {
    rte_eth_rss_conf rss = hash_settings();
    if (const int result = rte_eth_dev_rss_hash_update(port_, &rss); result != 0) {
        log::warning("port \"{}\" keeps its own RSS key ({}); its packets will cross between RX cores", name_,
                     error_text(result));
    }
}

void EthdevRss::write_table(const Ownership& ownership) const {
    rte_eth_dev_info info{};  // bnxt and mlx5 size the table for the queues that they were given
    int result = rte_eth_dev_info_get(port_, &info);
    std::vector<rte_eth_rss_reta_entry64> table(info.reta_size / RTE_ETH_RETA_GROUP_SIZE + 1);
    for (size_t entry = 0; entry < info.reta_size; ++entry) {
        rte_eth_rss_reta_entry64& group = table[entry / RTE_ETH_RETA_GROUP_SIZE];
        group.mask |= 1ULL << (entry % RTE_ETH_RETA_GROUP_SIZE);
        group.reta[entry % RTE_ETH_RETA_GROUP_SIZE] =
            static_cast<uint16_t>(ownership.queue_of_table_entry(entry) % spread_.queues.size());
    }
    if (result == 0) result = rte_eth_dev_rss_reta_update(port_, table.data(), info.reta_size);
    if (result != 0) {
        log::warning("port \"{}\" keeps its own RSS table ({}); its packets will cross between RX cores",
                     name_, error_text(result));
    }
}

bool EthdevRss::leave_out_ports() {
    for (const PacketType& type : packet_types) {
        std::array<rte_flow_item, 4> items{};
        items[0].type = RTE_FLOW_ITEM_TYPE_ETH;
        items[1].type = type.network;
        items[2].type = type.transport;
        rte_flow_action_rss rss{};
        rss.types = type.rss_type | RTE_ETH_RSS_L3_SRC_ONLY | RTE_ETH_RSS_L3_DST_ONLY;
        if (!hash_rules_.emplace_back(
                NicRules::create(port_, 0, 0, items.data(), {{RTE_FLOW_ACTION_TYPE_RSS, &rss}})))
            return false;
    }
    return true;
}

}  // namespace idslb
