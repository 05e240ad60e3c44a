#include "dpdk/ethdev_port.hpp"

#include <fmt/core.h>
#include <rte_dev.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "dpdk/eal.hpp"
#include "dpdk/host_devices.hpp"

namespace idslb {
namespace {

uint16_t find_device(const PortSettings& port) {
    if (port.kind == DeviceKind::vdev) {
        Eal::take_errors();
        rte_dev_probe((port.device + "," + port.device_args).c_str());
    }
    uint16_t id = 0;
    if (rte_eth_dev_get_port_by_name(port.device.c_str(), &id) == 0) return id;
    // Some drivers name a port otherwise than its device.
    RTE_ETH_FOREACH_DEV(id) {
        rte_eth_dev_info info{};
        if (rte_eth_dev_info_get(id, &info) == 0 && port.device == rte_dev_name(info.device)) return id;
    }
    refuse_port(port,
                fmt::format("DPDK cannot drive {}{}. Check the device's name and arguments, and that its "
                            "driver package (librte-net-*) is installed",
                            port.device, Eal::take_errors()));
}

}  // namespace

EthdevPort::EthdevPort(PortSettings settings) : settings_(std::move(settings)), id_(find_device(settings_)) {
    check(rte_eth_dev_info_get(id_, &info_), "read its abilities");
    traits_.driver = info_.driver_name;
    traits_.node = rte_eth_dev_socket_id(id_);
    choose_mtu();
    traits_.rx_descriptors = choose_descriptors("rx_descriptors", settings_.rx_descriptors,
                                                PortTraits::usual_rx_descriptors, info_.rx_desc_lim);
    traits_.tx_descriptors = choose_descriptors("tx_descriptors", settings_.tx_descriptors,
                                                PortTraits::usual_tx_descriptors, info_.tx_desc_lim);
    if (rss_types() != 0 && info_.hash_key_size != 0) traits_.rss_table_size = info_.reta_size;
    // A vdev's queues are fed by whatever is behind it; a NIC without RSS feeds only the first.
    const bool feeds_all_queues = traits_.rss_table_size != 0 || settings_.kind == DeviceKind::vdev;
    traits_.max_rx_queues = feeds_all_queues ? info_.max_rx_queues : 1;
    traits_.max_tx_queues = info_.max_tx_queues;
    // A NIC would need an offload that slows it, for frames that are past its MTU anyway.
    traits_.sends_chains = settings_.kind == DeviceKind::vdev;
    if (rte_eth_hairpin_cap hairpin{}; rte_eth_dev_hairpin_capability_get(id_, &hairpin) == 0)
        traits_.hairpin_id = id_;
    if ((info_.rx_offload_capa & RTE_ETH_RX_OFFLOAD_TIMESTAMP) != 0) {
        // The functions of one PCI slot are one adapter, with one clock.
        traits_.clock = settings_.kind == DeviceKind::pci
                            ? settings_.device.substr(0, settings_.device.find('.'))
                            : traits_.driver;
    }
}

EthdevPort::~EthdevPort() {
    rte_eth_dev_stop(id_);
    rte_eth_dev_close(id_);
}

void EthdevPort::choose_mtu() {
    const uint32_t most =
        std::min<uint32_t>(info_.max_mtu, info_.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN);
    traits_.mtu = settings_.mtu.value_or(std::min<uint32_t>(most, PortTraits::jumbo_mtu));
    if (traits_.mtu > most || traits_.mtu < info_.min_mtu) {
        refuse_port(settings_, fmt::format("mtu is {}, but {} takes {} to {}", traits_.mtu, traits_.driver,
                                           info_.min_mtu, most));
    }
}

uint16_t EthdevPort::choose_descriptors(const char* key, std::optional<uint16_t> asked, uint16_t usual,
                                        const rte_eth_desc_lim& limits) const {
    const uint16_t step = std::max<uint16_t>(limits.nb_align, 1);
    if (!asked)
        return static_cast<uint16_t>(std::max(limits.nb_min, std::min(usual, limits.nb_max)) / step * step);
    if (*asked < limits.nb_min || *asked > limits.nb_max || *asked % step != 0) {
        refuse_port(settings_, fmt::format("{} is {}, but {} takes {} to {} in steps of {}", key, *asked,
                                           traits_.driver, limits.nb_min, limits.nb_max, step));
    }
    return *asked;
}

// Addresses only, so that fragments share a queue with their flow. A NIC that can hash TCP and UDP
// only with their ports still spreads the load, and its packets then cross to their owners.
uint64_t EthdevPort::rss_types() const {
    const bool addresses_only = (info_.flow_type_rss_offloads & RTE_ETH_RSS_IPV4) != 0;
    return info_.flow_type_rss_offloads &
           (RTE_ETH_RSS_IP | (addresses_only ? 0 : RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP));
}

// No offload but timestamps and checksums: stripping, merging and fast free would each change or corrupt
// frames.
void EthdevPort::configure(const PortSetup& setup) {
    rte_eth_conf conf{};
    conf.rxmode.mtu = traits_.mtu;
    conf.rxmode.offloads = info_.rx_offload_capa & RTE_ETH_RX_OFFLOAD_CHECKSUM;
    if (setup.timestamps) conf.rxmode.offloads |= RTE_ETH_RX_OFFLOAD_TIMESTAMP;
    if (traits_.rss_table_size != 0 && setup.rx_queues > 1) {
        for (unsigned i = 0; i < info_.hash_key_size; ++i) {
            rss_key_.push_back(static_cast<uint8_t>(Ownership::rss_key_word >> (i % 2 == 0 ? 8 : 0)));
        }
        conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        conf.rx_adv_conf.rss_conf.rss_key = rss_key_.data();
        conf.rx_adv_conf.rss_conf.rss_key_len = info_.hash_key_size;
        conf.rx_adv_conf.rss_conf.rss_hf = rss_types();
    }
    // Some drivers cannot start without a TX queue.
    const uint16_t tx_queues = std::min(std::max<uint16_t>(setup.tx_queues, 1), info_.max_tx_queues);
    const int extra = setup.hairpin ? 1 : 0;
    check(rte_eth_dev_configure(id_, setup.rx_queues + extra, tx_queues + extra, &conf), "be configured");
    if (const int result = rte_eth_dev_set_mtu(id_, traits_.mtu); result != -ENOTSUP)
        check(result, "set its MTU");

    const auto node = static_cast<unsigned>(setup.pool->socket_id);
    rte_eth_rxconf rx = info_.default_rxconf;
    rx.rx_drop_en = 1;  // one full queue must not stall the others
    for (uint16_t queue = 0; queue < setup.rx_queues; ++queue) {
        check(rte_eth_rx_queue_setup(id_, queue, traits_.rx_descriptors, node, &rx, setup.pool),
              "set up an RX queue");
    }
    rte_eth_txconf tx = info_.default_txconf;
    tx.offloads = 0;
    for (uint16_t queue = 0; queue < tx_queues; ++queue) {
        check(rte_eth_tx_queue_setup(id_, queue, traits_.tx_descriptors, node, &tx), "set up a TX queue");
    }
    if (setup.hairpin) add_hairpin_queues({setup.rx_queues, tx_queues}, *setup.hairpin);
}

void EthdevPort::add_hairpin_queues(QueueCounts own, const HairpinPeer& peer) {
    const char* action = "set up a hairpin queue (bypass.hardware = \"off\" needs none)";
    rte_eth_hairpin_conf conf{};
    conf.peer_count = conf.manual_bind = conf.tx_explicit = 1;
    conf.peers[0] = {peer.id, peer.queues.tx};
    check(rte_eth_rx_hairpin_queue_setup(id_, own.rx, 0, &conf), action);
    conf.peers[0] = {peer.id, peer.queues.rx};
    check(rte_eth_tx_hairpin_queue_setup(id_, own.tx, 0, &conf), action);
    hairpin_ = peer;
}

// What this port receives leaves by its peer, so the peer is the TX side of this binding.
std::unique_ptr<NicRules> EthdevPort::open_rules() {
    if (hairpin_ && rte_eth_hairpin_bind(hairpin_->id, id_) != 0) hairpin_.reset();
    auto rules = std::make_unique<NicRules>(id_, NicRules::Spread{rss_key_, rss_types(), rss_queues_},
                                            hairpin_ ? std::optional(rx_queues_) : std::nullopt);
    Eal::take_errors();  // refusals are how abilities are learnt
    return rules->abilities().drop ? std::move(rules) : nullptr;
}

void EthdevPort::unbind_hairpin() {
    if (hairpin_) rte_eth_hairpin_unbind(hairpin_->id, id_);
}

void EthdevPort::spread_over_queues(const PortSetup& setup) {
    std::vector<rte_eth_rss_reta_entry64> table((traits_.rss_table_size + RTE_ETH_RETA_GROUP_SIZE - 1U) /
                                                RTE_ETH_RETA_GROUP_SIZE);
    for (size_t entry = 0; entry < traits_.rss_table_size; ++entry) {
        rte_eth_rss_reta_entry64& group = table[entry / RTE_ETH_RETA_GROUP_SIZE];
        group.mask |= 1ULL << (entry % RTE_ETH_RETA_GROUP_SIZE);
        group.reta[entry % RTE_ETH_RETA_GROUP_SIZE] =
            setup.ownership->queue_of_table_entry(entry) % setup.rx_queues;
    }
    // A rule's RSS action repeats its list of queues across the table, as this does.
    for (uint16_t queue = 0; queue < setup.rx_queues; ++queue) rss_queues_.push_back(queue);
    if (const int result = rte_eth_dev_rss_reta_update(id_, table.data(), traits_.rss_table_size);
        result != 0) {
        log::warning("port \"{}\" keeps its own RSS table ({}); its packets will cross between RX cores",
                     settings_.name, error_text(result));
    }
}

void EthdevPort::open_filters() {
    const int promiscuous =
        settings_.promiscuous ? rte_eth_promiscuous_enable(id_) : rte_eth_promiscuous_disable(id_);
    // A vdev without this operation has no address filter either.
    if (promiscuous != -ENOTSUP || settings_.kind == DeviceKind::pci)
        check(promiscuous, "set promiscuous mode");
    const int multicast =
        settings_.multicast ? rte_eth_allmulticast_enable(id_) : rte_eth_allmulticast_disable(id_);
    if (multicast != -ENOTSUP) check(multicast, "set its multicast filter");

    rte_eth_fc_conf flow_control{};
    if (rte_eth_dev_flow_ctrl_get(id_, &flow_control) != 0) return;
    flow_control.mode = RTE_ETH_FC_NONE;
    if (const int result = rte_eth_dev_flow_ctrl_set(id_, &flow_control); result != 0) {
        log::warning("port \"{}\" keeps flow control on: {}", settings_.name, error_text(result));
    }
}

void EthdevPort::start(const PortSetup& setup) {
    Eal::take_errors();
    rx_queues_ = setup.rx_queues;
    configure(setup);
    check(rte_eth_dev_start(id_), "start");
    if (!rss_key_.empty()) spread_over_queues(setup);
    open_filters();
}

void EthdevPort::check(int result, const char* action) const {
    if (result >= 0) return;
    refuse_port(settings_,
                fmt::format("{} could not {}: {}{}. Check the port's settings against the driver's guide",
                            settings_.device, action, error_text(result), Eal::take_errors()));
}

PortCounters EthdevPort::counters() {
    rte_eth_stats stats{};
    rte_eth_stats_get(id_, &stats);
    return {stats.imissed, stats.ierrors, stats.rx_nombuf, stats.oerrors};
}

bool EthdevPort::link_is_up() {
    rte_eth_link link{};
    return rte_eth_link_get_nowait(id_, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

bool EthdevPort::set_link(bool up) {
    return (up ? rte_eth_dev_set_link_up(id_) : rte_eth_dev_set_link_down(id_)) == 0;
}

uint16_t EthdevPort::receive(uint16_t queue, std::span<rte_mbuf*> mbufs) {
    return rte_eth_rx_burst(id_, queue, mbufs.data(), static_cast<uint16_t>(mbufs.size()));
}

Sent EthdevPort::transmit(uint16_t queue, std::span<rte_mbuf*> mbufs) {
    return {rte_eth_tx_burst(id_, queue, mbufs.data(), static_cast<uint16_t>(mbufs.size())), false};
}

}  // namespace idslb
