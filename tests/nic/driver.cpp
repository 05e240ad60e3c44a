// The emulated NIC's ethdev operations.
#include <rte_flow_driver.h>
#include <sys/socket.h>

#include "base/unix_socket.hpp"
#include "dpdk/mbuf.hpp"
#include "nic.hpp"
#include "vdev.hpp"

namespace {

using Op = DeviceOperation;

constexpr uint8_t queue_state_hairpin = 2;
constexpr uint16_t table_size = 512;

template <typename Action>
int locked(rte_eth_dev* device, Action action) {
    const std::scoped_lock guard(Nic::lock);
    if constexpr (std::is_void_v<decltype(action(state_of<Nic>(device)))>) {
        action(state_of<Nic>(device));
        return 0;
    } else {
        return action(state_of<Nic>(device));
    }
}

uint16_t receive(void* handle, rte_mbuf** mbufs, uint16_t most) {
    static const idslb::TimestampField timestamp;
    Queue& queue = *static_cast<Queue*>(handle);
    const std::scoped_lock guard(Nic::lock);
    if (queue.hairpin) std::abort();  // must never be polled
    uint16_t count = 0;
    for (; !Nic::paused && count < most && !queue.frames.empty(); queue.frames.pop_front()) {
        rte_mbuf* mbuf = rte_pktmbuf_alloc(queue.pool);
        if (mbuf == nullptr) {
            ++queue.nic->stats.rx_nombuf;
            break;
        }
        std::ranges::copy(queue.frames.front().bytes, idslb::data_of(mbuf));
        idslb::set_length(mbuf, queue.frames.front().bytes.size());
        const bool stamps =
            (queue.nic->device->data->dev_conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_TIMESTAMP) != 0;
        timestamp.of(mbuf) = stamps ? queue.frames.front().timestamp : 0;
        mbufs[count++] = mbuf;
    }
    return count;
}

uint16_t transmit(void* handle, rte_mbuf** mbufs, uint16_t count) {
    const Queue& queue = *static_cast<Queue*>(handle);
    const std::scoped_lock guard(Nic::lock);
    uint16_t sent = 0;
    while (sent < count && queue.nic->link_is_up() &&
           queue.nic->send(WireHeader::frame, static_cast<int16_t>(queue.id), idslb::frame_of(mbufs[sent]))) {
        rte_pktmbuf_free(mbufs[sent++]);
    }
    return sent;
}

int describe(rte_eth_dev* device, rte_eth_dev_info* info) {
    const Model model = state_of<Nic>(device).model;
    info->max_rx_queues = info->max_tx_queues = 16;
    info->max_mac_addrs = 1;
    info->max_rx_pktlen = 9728;
    info->reta_size = table_size;
    info->hash_key_size = model == Model::ice || model == Model::i40e ? 52 : 40;
    info->flow_type_rss_offloads = RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP;
    if (model == Model::i40e) info->flow_type_rss_offloads &= ~(RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_IPV6);
    info->rx_offload_capa =
        RTE_ETH_RX_OFFLOAD_VLAN_STRIP | (model == Model::mlx5 ? RTE_ETH_RX_OFFLOAD_TIMESTAMP : 0);
    info->tx_offload_capa = info->default_txconf.offloads = RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
    info->rx_desc_lim = info->tx_desc_lim = {
        .nb_max = 8160, .nb_min = 64, .nb_align = 32, .nb_seg_max = 8, .nb_mtu_seg_max = 8};
    return 0;
}

int configure(Nic& nic) {
    const rte_eth_conf& conf = nic.device->data->dev_conf;
    nic.rss = {};
    if (conf.rxmode.mq_mode != RTE_ETH_MQ_RX_RSS) return 0;
    const rte_eth_rss_conf& rss = conf.rx_adv_conf.rss_conf;
    // Until the table is written, everything lands on the first queue.
    nic.rss = {{rss.rss_key, rss.rss_key + rss.rss_key_len}, rss.rss_hf, std::vector<uint16_t>(table_size)};
    return 0;
}

Queue& add_queue(Nic& nic, bool rx, uint16_t id, uint16_t size) {
    Queue& queue = (rx ? nic.rx : nic.tx)[id];
    queue.nic = &nic;
    queue.id = id;
    queue.size = size;
    (rx ? nic.device->data->rx_queues : nic.device->data->tx_queues)[id] = &queue;
    return queue;
}

template <bool rx>
int add_hairpin_queue(rte_eth_dev* device, uint16_t id, uint16_t size, const rte_eth_hairpin_conf* conf) {
    return locked(device, [=](Nic& nic) {
        if (conf->peer_count != 1 || conf->manual_bind == 0 || conf->tx_explicit == 0 ||
            !Nic::all.contains(conf->peers[0].port))
            return -EINVAL;
        add_queue(nic, rx, id, size).hairpin = conf->peers[0];
        (rx ? device->data->rx_queue_state : device->data->tx_queue_state)[id] = queue_state_hairpin;
        return 0;
    });
}

// Both ports must run, and each end must name the other.
int bind_hairpin(Nic& nic, uint16_t rx_port) {
    for (auto& [id, queue] : nic.tx) {
        if (!queue.hairpin || queue.hairpin->port != rx_port) continue;
        Nic& other = *Nic::all.at(rx_port);
        if (!nic.started || !other.started) return -EBUSY;
        const auto back = other.rx[queue.hairpin->queue].hairpin;
        if (!back || back->port != nic.device->data->port_id || back->queue != id) return -EINVAL;
        queue.bound = true;
        return 0;
    }
    return -ENODEV;
}

void add_queue_operations(Operations& operations) {
    operations.set(Op::rx_queue_setup, [](rte_eth_dev* device, uint16_t id, uint16_t size, unsigned,
                                          const rte_eth_rxconf*, rte_mempool* pool) {
        if (rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM < device->data->mtu + 26)
            return -ENOSPC;  // no scatter
        return locked(device, [=](Nic& nic) { add_queue(nic, true, id, size).pool = pool; });
    });
    operations.set(Op::tx_queue_setup,
                   [](rte_eth_dev* device, uint16_t id, uint16_t size, unsigned, const rte_eth_txconf* conf) {
                       if ((conf->offloads & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE) != 0)
                           return -EINVAL;  // would corrupt shared mbufs in silence
                       return locked(device, [=](Nic& nic) { add_queue(nic, false, id, size); });
                   });
    operations.set(Op::reta_update, [](rte_eth_dev* device, rte_eth_rss_reta_entry64* groups, uint16_t size) {
        return locked(device, [=](Nic& nic) {
            if (size != nic.rss.table.size()) return -EINVAL;
            for (size_t i = 0; i < size; ++i)
                nic.rss.table[i] = groups[i / RTE_ETH_RETA_GROUP_SIZE].reta[i % RTE_ETH_RETA_GROUP_SIZE];
            return 0;
        });
    });
}

void add_hairpin_operations(Operations& operations) {
    operations.set(Op::hairpin_cap_get, [](rte_eth_dev*, rte_eth_hairpin_cap* abilities) {
        abilities->max_nb_queues = abilities->max_rx_2_tx = abilities->max_tx_2_rx = 1;
        abilities->max_nb_desc = 8192;
        return 0;
    });
    operations.set(Op::rx_hairpin_queue_setup, add_hairpin_queue<true>);
    operations.set(Op::tx_hairpin_queue_setup, add_hairpin_queue<false>);
    operations.set(Op::hairpin_bind, [](rte_eth_dev* device, uint16_t rx_port) {
        return locked(device, [=](Nic& nic) { return bind_hairpin(nic, rx_port); });
    });
    operations.set(Op::hairpin_unbind, [](rte_eth_dev* device, uint16_t) {
        return locked(device, [](Nic& nic) {
            for (auto& [id, queue] : nic.tx) queue.bound = false;
        });
    });
}

template <bool Nic::* field, bool value>
int set_flag(rte_eth_dev* device) {
    return locked(device, [](Nic& nic) { nic.*field = value; });
}

int close_device(rte_eth_dev* device) {
    const std::unique_ptr<Nic> nic(&state_of<Nic>(device));
    shutdown(nic->wire.get(), SHUT_RD);
    nic->hardware.join();
    return locked(device, [device](Nic&) { Nic::all.erase(device->data->port_id); });
}

Operations make_operations(Model model) {
    Operations operations;
    operations.set(Op::infos_get, describe);
    operations.set(Op::configure, [](rte_eth_dev* device) { return locked(device, configure); });
    operations.set(Op::start, set_flag<&Nic::started, true>);
    operations.set(Op::stop, [](rte_eth_dev* device) {
        return locked(device, [](Nic& nic) {
            const std::string text = nic.describe();  // tells the test what was left behind
            nic.send(WireHeader::describe, 0, {reinterpret_cast<const uint8_t*>(text.data()), text.size()});
            nic.stop();
        });
    });
    operations.set(Op::close, close_device);
    operations.set(Op::set_link_up, set_flag<&Nic::enabled, true>);
    operations.set(Op::set_link_down, set_flag<&Nic::enabled, false>);
    operations.set(Op::promiscuous_enable, set_flag<&Nic::promiscuous, true>);
    operations.set(Op::promiscuous_disable, set_flag<&Nic::promiscuous, false>);
    operations.set(Op::mtu_set, [](rte_eth_dev* device, uint16_t) {
        return locked(device, [](Nic& nic) { return nic.started ? -EBUSY : 0; });
    });
    operations.set(Op::link_update, [](rte_eth_dev* device, int) {
        return locked(device,
                      [](Nic& nic) { nic.device->data->dev_link.link_status = nic.link_is_up() ? 1 : 0; });
    });
    operations.set(Op::stats_get, [](rte_eth_dev* device, rte_eth_stats* stats) {
        return locked(device, [stats](Nic& nic) { *stats = nic.stats; });
    });
    add_queue_operations(operations);
    if (model != Model::ice) {
        operations.set(Op::flow_ctrl_get, [](rte_eth_dev*, rte_eth_fc_conf* conf) {
            conf->mode = RTE_ETH_FC_FULL;
            return 0;
        });
        operations.set(Op::flow_ctrl_set, [](rte_eth_dev* device, rte_eth_fc_conf* conf) {
            return locked(device, [conf](Nic& nic) { nic.pause_frames = conf->mode != RTE_ETH_FC_NONE; });
        });
    }
    if (model != Model::none) {
        operations.set(Op::flow_ops_get, [](rte_eth_dev*, const rte_flow_ops** found) {
            *found = flow_operations();
            return 0;
        });
    }
    if (model == Model::mlx5) add_hairpin_operations(operations);
    return operations;
}

int probe(rte_vdev_device* vdev) {
    static const std::map<std::string, Model> models{
        {"none", Model::none}, {"mlx5", Model::mlx5}, {"ice", Model::ice}, {"i40e", Model::i40e}};
    static std::map<Model, Operations> operations;
    const auto model = models.find(device_argument(vdev, "model", "none"));
    auto nic = std::make_unique<Nic>();
    nic->wire = idslb::connect_unix(device_argument(vdev, "wire"), SOCK_SEQPACKET, 0);
    if (model == models.end() || !nic->wire) return -EINVAL;
    const int buffer = 64 << 20;
    setsockopt(nic->wire.get(), SOL_SOCKET, SO_SNDBUFFORCE, &buffer, sizeof buffer);
    nic->model = model->second;
    nic->rule_capacity = std::stoul(device_argument(vdev, "rules", "8192"));
    const idslb::TimestampField registered_while_the_heap_may_grow;
    nic->device =
        create_device(vdev, operations.try_emplace(nic->model, make_operations(nic->model)).first->second,
                      nic.get(), receive, transmit);
    if (nic->device == nullptr) return -ENODEV;
    nic->hardware = std::thread(&Nic::run_hardware, nic.get());
    const std::scoped_lock guard(Nic::lock);
    const uint16_t id = nic->device->data->port_id;
    Nic::all[id] = nic.release();
    return 0;
}

rte_vdev_driver driver;
[[maybe_unused]] const bool registered = register_driver(driver, "net_emu", probe);

}  // namespace
