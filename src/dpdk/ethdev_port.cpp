#include "dpdk/ethdev_port.hpp"

#include <fmt/core.h>
#include <rte_dev.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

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
    const DriverFacts& facts = port.kind == DeviceKind::vmbus ? facts_of_driver("net_netvsc")
                                                              : facts_of_pci_device(pci_folder(port));
    const std::string problem = fmt::format(
        "DPDK cannot drive {}{}. Check the device's name and arguments, and that its driver package ({}) is "
        "installed{}",
        port.device, Eal::take_errors(), facts.package.empty() ? "librte-net-*" : facts.package,
        facts.firmware_file.empty() ? "" : fmt::format(", with /lib/firmware/{}", facts.firmware_file));
    if (port.is_on_a_bus()) fail_port(port, problem);
    refuse_port(port, problem);
}

}  // namespace

EthdevPort::EthdevPort(PortSettings settings)
    : settings_(std::move(settings)),
      id_(find_device(settings_)),
      info_(read_info()),
      facts_(facts_of_driver(info_.driver_name)),
      counters_(id_, settings_.name, facts_) {
    traits_.driver = info_.driver_name;
    traits_.ethdev_id = id_;
    traits_.node = rte_eth_dev_socket_id(id_);
    choose_mtu();
    traits_.rx_descriptors = choose_descriptors("rx_descriptors", settings_.rx_descriptors,
                                                PortTraits::usual_rx_descriptors, info_.rx_desc_lim);
    traits_.rx_descriptors *= facts_.rings_of_rx_queue;
    traits_.tx_descriptors = choose_descriptors("tx_descriptors", settings_.tx_descriptors,
                                                PortTraits::usual_tx_descriptors, info_.tx_desc_lim);
    traits_.rss_table_size = find_rss_table_size();
    // A vdev's queues are fed by whatever is behind it; a NIC without RSS feeds only the first.
    const bool feeds_all_queues = traits_.rss_table_size != 0 || !is_a_nic();
    traits_.max_rx_queues = feeds_all_queues ? info_.max_rx_queues : 1;
    traits_.max_tx_queues = info_.max_tx_queues;
    traits_.needs_power_of_two_queues = facts_.needs_power_of_two_queues;
    traits_.needs_equal_queues = facts_.needs_equal_queues;
    if (facts_.needs_equal_queues)
        traits_.max_rx_queues = std::min(traits_.max_rx_queues, info_.max_tx_queues);
    // A NIC would need an offload that slows it, for frames that are past its MTU anyway.
    traits_.sends_chains = settings_.kind == DeviceKind::vdev;
    if (rte_eth_hairpin_cap hairpin{}; rte_eth_dev_hairpin_capability_get(id_, &hairpin) == 0)
        traits_.max_hairpin_queues = hairpin.max_nb_queues;
    if ((info_.rx_offload_capa & RTE_ETH_RX_OFFLOAD_TIMESTAMP) != 0) {
        // The functions of one PCI slot are one adapter, with one clock.
        traits_.clock = settings_.kind == DeviceKind::pci
                            ? settings_.device.substr(0, settings_.device.find('.'))
                            : traits_.driver;
    }
}

// Stopping a port does not lower its link on mlx5, and on ice it raises one that was up at first.
EthdevPort::~EthdevPort() {
    rss_.reset();
    rte_eth_dev_stop(id_);
    if (setup_ && setup_->lowers_link_at_end && settings_.propagate_link && !settings_.stays_up)
        rte_eth_dev_set_link_down(id_);
    rte_eth_dev_close(id_);
}

rte_eth_dev_info EthdevPort::read_info() const {
    rte_eth_dev_info info{};
    check(rte_eth_dev_info_get(id_, &info), "report its abilities");
    return info;
}

std::string EthdevPort::firmware() const {
    std::array<char, 128> text{};
    return rte_eth_dev_fw_version_get(id_, text.data(), text.size()) == 0 ? text.data() : "";
}

// bnxt reports no table until it has been configured with some queue.
uint16_t EthdevPort::find_rss_table_size() const {
    if (EthdevRss::types_for(info_) == 0) return 0;
    if (info_.reta_size != 0) return info_.reta_size;
    if (facts_.unreported_table_size != 0) return facts_.unreported_table_size;
    const rte_eth_conf plain{};
    check(rte_eth_dev_configure(id_, 1, 1, &plain), "be configured");
    return read_info().reta_size;
}

void EthdevPort::choose_mtu() {
    // Not every driver counts a CRC in its longest frame, so its own word on the MTU comes first.
    const bool gives_mtu = info_.max_mtu != UINT16_MAX && info_.max_mtu < info_.max_rx_pktlen;
    const uint32_t most =
        gives_mtu
            ? info_.max_mtu
            : std::min<uint32_t>(info_.max_mtu, info_.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN);
    traits_.mtu = settings_.mtu.value_or(std::min<uint32_t>(most, PortTraits::jumbo_mtu));
    if (traits_.mtu > most || traits_.mtu < info_.min_mtu) {
        refuse_port(settings_, fmt::format("mtu is {}, but {} takes {} to {}", traits_.mtu, traits_.driver,
                                           info_.min_mtu, most));
    }
    mtu_ = traits_.mtu;
}

// A virtual device may refuse what its driver offers, as mana does where the host has no jumbo frames.
void EthdevPort::set_mtu() {
    int result = rte_eth_dev_set_mtu(id_, mtu_);
    if (result == -ENOTSUP) return;
    if (result != 0 && !settings_.mtu && mtu_ > RTE_ETHER_MTU) {
        log::warning("port \"{}\" refuses an MTU of {} ({}), so it gets {}", settings_.name, mtu_,
                     error_text(result), RTE_ETHER_MTU);
        mtu_ = RTE_ETHER_MTU;
        result = rte_eth_dev_set_mtu(id_, mtu_);
    }
    check(result, "set its MTU");
}

uint16_t EthdevPort::choose_descriptors(const char* key, std::optional<uint16_t> asked, uint16_t usual,
                                        const rte_eth_desc_lim& limits) const {
    const uint16_t step = std::max<uint16_t>(limits.nb_align, 1);
    if (asked && (*asked < limits.nb_min || *asked > limits.nb_max || *asked % step != 0)) {
        refuse_port(settings_, fmt::format("{} is {}, but {} takes {} to {} in steps of {}", key, *asked,
                                           traits_.driver, limits.nb_min, limits.nb_max, step));
    }
    const unsigned count =
        asked.value_or(std::max(limits.nb_min, std::min(usual, limits.nb_max)) / step * step);
    if (!facts_.wants_power_of_two || std::has_single_bit(count)) return static_cast<uint16_t>(count);
    const unsigned rounded = std::min<unsigned>(std::bit_ceil(count), std::bit_floor(limits.nb_max));
    log::info("port \"{}\" gets {} {}, because {} needs a power of two", settings_.name, rounded, key,
              traits_.driver);
    return static_cast<uint16_t>(rounded);
}

// No offload but timestamps and checksums: stripping, merging and fast free would each change or corrupt
// frames.
void EthdevPort::configure(const PortSetup& setup) {
    rte_eth_conf conf{};
    conf.rxmode.mtu = mtu_;
    // With it, virtio and its like hand over frames whose checksum is not filled in yet.
    if (facts_.verifies_checksums) conf.rxmode.offloads = info_.rx_offload_capa & RTE_ETH_RX_OFFLOAD_CHECKSUM;
    if (setup.timestamps) conf.rxmode.offloads |= RTE_ETH_RX_OFFLOAD_TIMESTAMP;
    if (traits_.rss_table_size != 0 && setup.rx_queues > 1)
        rss_.emplace(id_, settings_.name, info_, setup).add_to(conf);
    // Some drivers cannot start without a TX queue.
    const uint16_t tx_queues = facts_.needs_equal_queues
                                   ? setup.rx_queues
                                   : std::min(std::max<uint16_t>(setup.tx_queues, 1), info_.max_tx_queues);
    const int extra = setup.hairpin ? setup.hairpin->hairpin_queues : 0;
    check(rte_eth_dev_configure(id_, setup.rx_queues + extra, tx_queues + extra, &conf), "be configured");
    set_mtu();

    const auto node = static_cast<unsigned>(setup.pool->socket_id);
    const uint16_t rx_size =
        std::min(traits_.rx_descriptors, setup.most_descriptors) / facts_.rings_of_rx_queue;
    const uint16_t tx_size = std::min(traits_.tx_descriptors, setup.most_descriptors);
    rte_eth_rxconf rx = info_.default_rxconf;
    rx.rx_drop_en = 1;  // one full queue must not stall the others
    for (uint16_t queue = 0; queue < setup.rx_queues; ++queue)
        check(rte_eth_rx_queue_setup(id_, queue, rx_size, node, &rx, setup.pool), "set up an RX queue");
    rte_eth_txconf tx = info_.default_txconf;
    tx.offloads = 0;
    for (uint16_t queue = 0; queue < tx_queues; ++queue)
        check(rte_eth_tx_queue_setup(id_, queue, tx_size, node, &tx), "set up a TX queue");
    if (setup.hairpin) add_hairpin_queues({setup.rx_queues, tx_queues}, *setup.hairpin);
}

void EthdevPort::add_hairpin_queues(QueueCounts own, const HairpinPeer& peer) {
    const char* action = "set up a hairpin queue";
    rte_eth_hairpin_cap can{};
    check(rte_eth_dev_hairpin_capability_get(id_, &can), action);
    for (uint16_t i = 0; i < peer.hairpin_queues; ++i) {
        rte_eth_hairpin_conf conf{};
        conf.peer_count = conf.manual_bind = conf.tx_explicit = 1;
        conf.peers[0] = {peer.id, static_cast<uint16_t>(peer.queues.tx + i)};
        check(rte_eth_rx_hairpin_queue_setup(id_, own.rx + i, 0, &conf), action);
        conf.peers[0] = {peer.id, static_cast<uint16_t>(peer.queues.rx + i)};
        conf.use_rte_memory = can.tx_cap.rte_memory;  // which mlx5's guide advises for throughput
        check(rte_eth_tx_hairpin_queue_setup(id_, own.tx + i, 0, &conf), action);
    }
}

std::vector<NicRules::Destination> EthdevPort::accepted_destinations() const {
    if (settings_.promiscuous) return {{}};
    constexpr rte_ether_addr all{{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
    constexpr rte_ether_addr group_bit{{1, 0, 0, 0, 0, 0}};
    rte_ether_addr own{};
    rte_eth_macaddr_get(id_, &own);
    const rte_ether_addr groups = settings_.multicast ? group_bit : all;
    return {{own, all}, {groups, groups}};
}

// What this port receives leaves by its peer, so the peer is the TX side of this binding.
std::unique_ptr<NicRules> EthdevPort::open_rules() {
    if (!setup_ || facts_.matching == RuleMatching::unknown) return nullptr;
    std::optional<HairpinPeer>& peer = setup_->hairpin;
    if (const int result = peer ? rte_eth_hairpin_bind(peer->id, id_) : 0; result != 0) {
        log::warning("port \"{}\" cannot bind its hairpin queues ({}), so it forwards in software",
                     settings_.name, error_text(result));
        peer.reset();
    }
    std::vector<uint16_t> hairpin_queues(peer ? peer->hairpin_queues : 0);
    std::iota(hairpin_queues.begin(), hairpin_queues.end(), setup_->rx_queues);
    auto rules = std::make_unique<NicRules>(id_, facts_, rss_ ? rss_->spread() : NicRules::Spread(),
                                            accepted_destinations(), std::move(hairpin_queues));
    Eal::take_errors();  // refusals are how abilities are learnt
    return rules->abilities().drop ? std::move(rules) : nullptr;
}

void EthdevPort::unbind_hairpin() {
    if (setup_ && setup_->hairpin) rte_eth_hairpin_unbind(setup_->hairpin->id, id_);
}

void EthdevPort::set_promiscuous_mode() {
    const int result =
        settings_.promiscuous ? rte_eth_promiscuous_enable(id_) : rte_eth_promiscuous_disable(id_);
    if (result != -ENOTSUP) return check(result, "set promiscuous mode");
    // Any other vdev without this operation has no address filter either.
    if (!settings_.promiscuous || !is_a_nic()) return;
    if (settings_.needs_promiscuous)
        refuse_port(settings_,
                    traits_.driver + " has no promiscuous mode on this device. Remove promiscuous = true");
    log::warning(
        "port \"{}\" has no promiscuous mode, so it receives only what its host delivers to it. "
        "Set promiscuous = false to end this warning",
        settings_.name);
}

void EthdevPort::open_filters() {
    set_promiscuous_mode();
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

void EthdevPort::start_queues(const PortSetup& setup) {
    rss_.reset();
    if (std::exchange(setup_, setup)) rte_eth_dev_stop(id_);
    Eal::take_errors();
    configure(setup);
    if (rss_ && facts_.rss_key_time == RssKeyTime::before_start) rss_->write_key();
    check(rte_eth_dev_start(id_), "start");
    if (rss_ && facts_.rss_key_time == RssKeyTime::after_start) rss_->write_key();
    if (rss_ && !facts_.has_fixed_table) rss_->write_table(*setup.ownership);
}

void EthdevPort::start(const PortSetup& setup) {
    start_queues(setup);
    if (rss_ && facts_.needs_hash_rules && !rss_->leave_out_ports()) {
        log::warning("port \"{}\" cannot leave ports out of its RSS; its packets will cross between RX cores",
                     settings_.name);
        start_queues(setup);
    }
    if (rss_ && EthdevRss::must_hash_ports(info_)) {
        log::warning("port \"{}\" hashes TCP or UDP ports too, so its packets will cross between RX cores",
                     settings_.name);
    }
    open_filters();
    const size_t cores = setup.ownership->cores().size();
    if (setup.rx_queues < cores && is_a_nic()) {
        log::warning("port \"{}\" has {} RX queues for {} RX cores, so more RX cores will not make it faster",
                     settings_.name, setup.rx_queues, cores);
    }
}

void EthdevPort::check(int result, const char* action) const {
    if (result >= 0) return;
    fail_port(settings_,
              fmt::format("{} could not {}: {}{}. Check the port's settings against the driver's guide",
                          settings_.device, action, error_text(result), Eal::take_errors()));
}

bool EthdevPort::link_is_up() {
    rte_eth_link link{};
    return rte_eth_link_get_nowait(id_, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

bool EthdevPort::set_link(bool up) {
    return (up ? rte_eth_dev_set_link_up(id_) : rte_eth_dev_set_link_down(id_)) == 0;
}

uint16_t EthdevPort::receive(uint16_t queue, std::span<rte_mbuf*> mbufs) {
    const uint16_t count = rte_eth_rx_burst(id_, queue, mbufs.data(), static_cast<uint16_t>(mbufs.size()));
    // igb, for one, calls checksums good that it was never asked to verify.
    if (!facts_.verifies_checksums && (info_.rx_offload_capa & RTE_ETH_RX_OFFLOAD_CHECKSUM) != 0) {
        for (rte_mbuf* mbuf : mbufs.first(count)) mbuf->ol_flags &= ~RTE_MBUF_F_RX_L4_CKSUM_MASK;
    }
    return count;
}

Sent EthdevPort::transmit(uint16_t queue, std::span<rte_mbuf*> mbufs) {
    return {rte_eth_tx_burst(id_, queue, mbufs.data(), static_cast<uint16_t>(mbufs.size())), false};
}

}  // namespace idslb
