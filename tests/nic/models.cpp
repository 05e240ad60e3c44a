// How each model differs, and misleads. Lines are those of DPDK 24.11, under drivers/net.
#include <algorithm>

#include "nic.hpp"

namespace {

using Disposition = rte_flow::Disposition;

uint64_t lost_at(const Nic& nic, Loss place) {
    return nic.fault == "hides_losses" ? 0 : nic.lost.at(static_cast<size_t>(place));
}

struct Field {
    Masked& header;
    size_t first;
    size_t size;

    auto mask() const { return std::span(header.mask).subspan(first, size); }
    bool is_whole() const { return std::ranges::count(mask(), 0xff) == std::ssize(mask()); }
    bool is_unused() const { return std::ranges::count(mask(), 0) == std::ssize(mask()); }
    void ignore() const {
        std::ranges::fill(mask(), 0);
        std::ranges::fill(std::span(header.spec).subspan(first, size), 0);
    }
};

std::array<Field, 2> addresses_of(Pattern& pattern) {
    const size_t first = pattern.version == 4 ? 12 : 8;
    const size_t size = pattern.version == 4 ? 4 : 16;
    return {{{pattern.ip, first, size}, {pattern.ip, first + size, size}}};
}

void translate_for_mlx5(const Nic& nic, rte_flow& rule) {
    require(rule.pattern.vlans.size() <= 1, "multiple VLAN layers are not supported");
    require(rule.attributes.priority < (rule.attributes.group == 0 ? 2 : 21844), "priority out of range");
    require(rule.disposition != Disposition::jump || rule.target > rule.attributes.group,
            "a jump must go to a later group", EINVAL);
    require(rule.disposition != Disposition::hash_only, "RSS needs queues");
    if (rule.disposition != Disposition::rss) return;
    Rss& rss = rule.rss;
    for (size_t i = rss.key.empty() ? 0 : 40; i < 40; ++i)
        rss.key.push_back(static_cast<uint8_t>(i * 157 + 44));
    require(rss.key.size() == 40, "RSS needs a key of 40 bytes");
    for (const uint16_t queue : rss.table) {
        require(nic.rx.contains(queue) &&
                    nic.rx.at(queue).hairpin.has_value() == nic.rx.at(rss.table[0]).hairpin.has_value(),
                "RSS over queues of different kinds");
    }
    // The queues are repeated over the whole table (mlx5/mlx5_devx.c, mlx5_devx_ind_table_create_rqt_attr).
    for (size_t i = 0; rss.table.size() < 512; ++i) rss.table.push_back(rss.table[i]);
}

// Intel's flow director: whole fields of the 5-tuple, and the same ones in every rule of a type.
void translate_for_flow_director(const Nic& nic, rte_flow& rule) {
    Pattern& pattern = rule.pattern;
    const bool ice = nic.model == Model::ice;
    require(rule.attributes.priority == 0 && (ice || rule.attributes.group == 0),
            "group and priority must be 0", EINVAL);
    if (!ice && rule.disposition == Disposition::hash_only) return;
    require((rule.disposition == Disposition::drop || rule.disposition == Disposition::queue) && !rule.age &&
                (ice || !rule.counts),
            "unsupported action");
    require(pattern.protocol != 0 && !pattern.tagged && !pattern.more_vlans && !pattern.fragment &&
                pattern.vlans.size() <= (ice ? 0 : 1),
            "unsupported pattern", EINVAL);
    require(Field{pattern.ip, 0, addresses_of(pattern)[0].first}.is_unused() &&
                Field{pattern.transport, 4, pattern.transport.mask.size() - 4}.is_unused(),
            "only addresses and ports can be matched", EINVAL);
    // Only ice refuses a partial mask, and only for IPv4 (ice/ice_fdir_filter.c:2032, i40e/i40e_flow.c:1882).
    for (const Field& address : addresses_of(pattern)) {
        require(address.is_whole() || address.is_unused() || !ice || pattern.version == 6,
                "invalid IPv4 mask", EINVAL);
        if (!address.is_whole()) address.ignore();
    }
    pattern.fragment = false;  // they are a packet type of their own
    for (const rte_flow& other : nic.rules) {
        if (other.disposition == Disposition::hash_only || other.pattern.version != pattern.version ||
            other.pattern.protocol != pattern.protocol)
            continue;
        require(other.pattern != pattern, "the rule exists", EEXIST);
        require(other.pattern.ip.mask == pattern.ip.mask &&
                    other.pattern.transport.mask == pattern.transport.mask &&
                    other.pattern.vlans.size() == pattern.vlans.size(),
                "conflicts with this flow type's input set", EINVAL);
    }
}

// The TCP and UDP items set no protocol (bnxt/bnxt_flow.c:478).
void translate_for_bnxt(rte_flow& rule) {
    require(rule.attributes.group == 0 && rule.attributes.priority == 0 && !rule.age && !rule.counts &&
                rule.disposition == Disposition::drop && rule.pattern.protocol != 0,
            "unsupported rule");
    rule.pattern.protocol = 0;
}

void apply_fault(const std::string& fault, Pattern& pattern) {
    if (pattern.transport.mask.empty()) return;
    if (fault == "ignores_ports") Field{pattern.transport, 0, 4}.ignore();
    if (fault == "ignores_flags" && pattern.protocol == IPPROTO_TCP) Field{pattern.transport, 13, 1}.ignore();
    if (fault == "ignores_ipv6_addresses" && pattern.version == 6) addresses_of(pattern)[0].ignore();
    for (const Field& address : addresses_of(pattern)) {
        if (fault == "ignores_prefixes" && !address.is_whole()) address.ignore();
    }
}

}  // namespace

void describe_device(const Nic& nic, rte_eth_dev_info& info) {
    if (is_virtual(nic.model)) return describe_virtual_device(nic, info);
    const bool intel = nic.model == Model::ice || nic.model == Model::i40e;
    info.max_rx_queues = info.max_tx_queues = 16;
    info.max_mac_addrs = 1;
    info.max_rx_pktlen = 9728;
    // bnxt has no table before it is configured (bnxt/bnxt_ethdev.c:246), and mlx5 shrinks its own as it
    // starts (mlx5/mlx5_ethdev.c:355).
    info.reta_size = nic.table_size;
    info.hash_key_size = intel ? 52 : 40;
    info.flow_type_rss_offloads = RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP;
    if (nic.model == Model::i40e) {
        info.flow_type_rss_offloads &= ~RTE_ETH_RSS_IPV6;
        info.flow_type_rss_offloads |= RTE_ETH_RSS_SCTP;
    }
    info.rx_offload_capa = RTE_ETH_RX_OFFLOAD_VLAN_STRIP;
    info.rx_offload_capa |= RTE_ETH_RX_OFFLOAD_CHECKSUM;
    if (nic.model == Model::mlx5 || nic.model == Model::ice)
        info.rx_offload_capa |= RTE_ETH_RX_OFFLOAD_TIMESTAMP;
    info.tx_offload_capa = info.default_txconf.offloads = RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
    info.rx_desc_lim = info.tx_desc_lim = {
        .nb_max = 8160, .nb_min = 64, .nb_align = 32, .nb_seg_max = 8, .nb_mtu_seg_max = 8};
}

void translate_rule(const Nic& nic, rte_flow& rule) {
    apply_fault(nic.fault, rule.pattern);
    if (nic.model == Model::mlx5) {
        translate_for_mlx5(nic, rule);
    } else if (nic.model == Model::bnxt) {
        translate_for_bnxt(rule);
    } else {
        translate_for_flow_director(nic, rule);
    }
}

// mlx5 takes 2 MiB for each thread (mlx5/mlx5_utils.c:410), and ice two blocks for each rule
// (ice/ice_generic_flow.c:2340). With more `blocks`, a few rules take what thousands would.
void allocate_for_rule(Nic& nic, rte_flow& rule) {
    if (nic.model == Model::mlx5) {
        HeapBlock& cache = nic.thread_caches[std::this_thread::get_id()];
        if (!cache) cache.reset(rte_malloc("cache", 2 << 20, 0));
        require(cache != nullptr, "no memory", ENOMEM);
    }
    if (nic.model != Model::ice) return;
    while (rule.memory.size() < nic.blocks_per_rule && rule.memory.emplace_back(rte_malloc("rule", 320, 0))) {
    }
    require(rule.memory.front() != nullptr, "no memory", ENOMEM);
}

// mlx5 and bnxt count only what their queues lose here (mlx5/mlx5_stats.c:143).
rte_eth_stats usual_statistics(const Nic& nic) {
    rte_eth_stats stats{};
    stats.rx_nombuf = nic.no_mbuf;
    stats.imissed = lost_at(nic, Loss::rx_queue);
    stats.ierrors = lost_at(nic, Loss::too_long);
    if (nic.model == Model::mlx5 || nic.model == Model::bnxt) return stats;
    stats.imissed += lost_at(nic, Loss::port_buffer);
    stats.ierrors += lost_at(nic, Loss::bad_crc);
    stats.oerrors = lost_at(nic, Loss::tx_buffer);
    return stats;
}

std::vector<std::pair<std::string, uint64_t>> extended_statistics(const Nic& nic) {
    if (nic.model == Model::mlx5) {
        return {{"rx_phy_packets", nic.frames_in},
                {"rx_out_of_buffer", lost_at(nic, Loss::rx_queue)},
                {"rx_phy_discard_packets", lost_at(nic, Loss::port_buffer)},
                {"rx_phy_crc_errors", lost_at(nic, Loss::bad_crc)},
                {"hairpin_out_of_buffer", lost_at(nic, Loss::hairpin_queue)},
                {"tx_phy_discard_packets", lost_at(nic, Loss::tx_buffer)}};
    }
    if (nic.model != Model::bnxt) return {{"rx_crc_errors", lost_at(nic, Loss::bad_crc)}};
    return {{"rx_stat_discard", lost_at(nic, Loss::port_buffer)},
            {"rx_fcs_err_frames", lost_at(nic, Loss::bad_crc)},
            {"tx_stat_discard", lost_at(nic, Loss::tx_buffer)}};
}
