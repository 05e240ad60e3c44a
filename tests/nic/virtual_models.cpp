// How the NICs of clouds and virtual machines differ. Lines are those of DPDK 24.11, under drivers/net.
//
// None but vmxnet3 has a promiscuous mode. With fault=first_version, vmxnet3 is a device from before
// version 4.
#include <bit>
#include <numeric>

#include "nic.hpp"

namespace {

constexpr uint64_t tcp_hashes = RTE_ETH_RSS_NONFRAG_IPV4_TCP | RTE_ETH_RSS_NONFRAG_IPV6_TCP;
constexpr uint64_t udp_hashes = RTE_ETH_RSS_NONFRAG_IPV4_UDP | RTE_ETH_RSS_NONFRAG_IPV6_UDP;
constexpr uint64_t all_hashes = RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_IPV6 | tcp_hashes | udp_hashes;
constexpr size_t key_size = 40;

void set_limits(rte_eth_dev_info& info, uint16_t mtu, uint32_t frame, uint16_t descriptors) {
    info.max_mtu = mtu;
    info.max_rx_pktlen = frame;
    info.rx_desc_lim.nb_max = info.tx_desc_lim.nb_max = descriptors;
    info.rx_desc_lim.nb_min = info.tx_desc_lim.nb_min = 128;
}

Rss own_hash() {
    Rss rss{std::vector<uint8_t>(key_size), all_hashes, {}};
    std::iota(rss.key.begin(), rss.key.end(), 31);
    return rss;
}

}  // namespace

void describe_virtual_device(const Nic& nic, rte_eth_dev_info& info) {
    info.max_rx_queues = info.max_tx_queues = 8;
    info.max_mac_addrs = 1;
    info.rx_offload_capa = RTE_ETH_RX_OFFLOAD_CHECKSUM;
    info.flow_type_rss_offloads = all_hashes;
    info.hash_key_size = key_size;
    info.reta_size = 128;
    switch (nic.model) {
        case Model::ena:  // ena/ena_ethdev.c:2672
            set_limits(info, 9216, 9216 + 18, 8192);
            info.flow_type_rss_offloads = tcp_hashes | udp_hashes;
            break;
        case Model::gve: {  // gve/gve_ethdev.c:612. The MTU is that of the cloud's network.
            const uint16_t mtu = nic.fault == "no_jumbo" ? 1460 : 8896;
            set_limits(info, mtu, mtu + 14, 1024);
            info.min_rx_bufsize = 2048;
            info.max_rx_bufsize = 4096;
            break;
        }
        case Model::mana:  // mana/mana.c:314
            set_limits(info, 9000, 9000 + 14, 256);
            info.reta_size = 64;
            break;
        case Model::virtio:  // virtio/virtio_ethdev.c:2623, for a host that gives an MTU and no RSS
            set_limits(info, 1500, 9728, 32768);
            info.flow_type_rss_offloads = info.reta_size = info.hash_key_size = 0;
            break;
        default:  // vmxnet3/vmxnet3_ethdev.c:1587
            set_limits(info, 9000, 16384, 4096);
            if (nic.fault == "first_version") info.flow_type_rss_offloads &= ~udp_hashes;
            info.hash_key_size = 0;
            info.reta_size = static_cast<uint16_t>(nic.rss.table.size());
    }
}

int configure_virtual_device(Nic& nic) {
    const rte_eth_dev_data& data = *nic.device->data;
    const bool is_mana = nic.model == Model::mana;
    // mana/mana.c:92 and 97, vmxnet3/vmxnet3_ethdev.c:624
    if (is_mana && data.nb_rx_queues != data.nb_tx_queues) return -EINVAL;
    if ((is_mana || nic.model == Model::vmxnet3) && !std::has_single_bit(data.nb_rx_queues)) return -EINVAL;
    nic.rss = own_hash();
    // These two read nothing of RSS here (gve/gve_ethdev.c:209, mana/mana.c:84).
    if (is_mana || nic.model == Model::gve || data.dev_conf.rxmode.mq_mode != RTE_ETH_MQ_RX_RSS) return 0;
    // vmxnet3 reads a whole key whatever its length, and adds TCP (vmxnet3/vmxnet3_rxtx.c:1462 and 1402).
    const rte_eth_rss_conf& conf = data.dev_conf.rx_adv_conf.rss_conf;
    nic.rss.types =
        conf.rss_hf | (nic.model == Model::vmxnet3 && nic.fault != "first_version" ? tcp_hashes : 0);
    nic.has_given_key = conf.rss_key != nullptr;
    if (nic.has_given_key) nic.rss.key.assign(conf.rss_key, conf.rss_key + key_size);
    return 0;
}

// ena/ena_ethdev.c:1670, gve/gve_rx.c:311
int check_virtual_queue(const Nic& nic, uint16_t descriptors) {
    return (nic.model == Model::ena || nic.model == Model::gve) && !std::has_single_bit(descriptors) ? -EINVAL
                                                                                                     : 0;
}

// mana takes it only while stopped (mana/mana.c:439). gve sends its device a table of queues, which exist
// only once it runs (gve/gve_ethdev.c:934).
int update_virtual_hash(Nic& nic, const rte_eth_rss_conf& conf) {
    if (nic.started == (nic.model == Model::mana)) return -ENODEV;
    nic.rss.key.assign(conf.rss_key, conf.rss_key + conf.rss_key_len);
    nic.rss.types = conf.rss_hf;
    nic.has_given_key = true;
    return 0;
}

// Only mana's table cannot be written (mana/rx.c:307). Until the others are, everything lands on the first
// queue.
void start_virtual_device(Nic& nic) {
    const size_t size = nic.model == Model::mana ? nic.rx.size() : nic.model == Model::vmxnet3 ? 64 : 128;
    nic.rss.table.assign(size, 0);
    if (nic.model == Model::mana) std::iota(nic.rss.table.begin(), nic.rss.table.end(), 0);
}

// gve/gve_rx.c:354
size_t most_bytes_in_a_buffer(const Nic& nic) {
    return nic.model == Model::gve ? 4096 : SIZE_MAX;
}
