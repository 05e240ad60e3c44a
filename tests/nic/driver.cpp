// The emulated NIC's ethdev operations.
#include <rte_flow_driver.h>
#include <rte_ip.h>
#include <sys/socket.h>

#include <bit>

#include "base/unix_socket.hpp"
#include "dpdk/mbuf.hpp"
#include "nic.hpp"
#include "vdev.hpp"

namespace {

using Op = DeviceOperation;

constexpr uint8_t queue_state_hairpin = 2;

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

// The same, for a call that `fail` can name.
template <typename Action>
int failable(const char* call, rte_eth_dev* device, Action action) {
    return state_of<Nic>(device).failing_call == call ? -EIO : locked(device, action);
}

bool has_valid_checksum(const Headers& headers) {
    if (headers.transport.empty() || headers.is_fragment ||
        idslb::be16(headers.ip, headers.version == 4 ? 2 : 4) + (headers.version == 4 ? 0U : 40U) >
            headers.ip.size())
        return false;
    return (headers.version == 4
                ? rte_ipv4_udptcp_cksum_verify(reinterpret_cast<const rte_ipv4_hdr*>(headers.ip.data()),
                                               headers.transport.data())
                : rte_ipv6_udptcp_cksum_verify(reinterpret_cast<const rte_ipv6_hdr*>(headers.ip.data()),
                                               headers.transport.data())) == 0;
}

// Null if the pool has too few mbufs.
rte_mbuf* as_mbufs(const Queue& queue, idslb::Bytes frame) {
    rte_mbuf* first = nullptr;
    do {
        rte_mbuf* mbuf = rte_pktmbuf_alloc(queue.pool);
        if (mbuf == nullptr) {
            rte_pktmbuf_free(first);
            return nullptr;
        }
        const idslb::Bytes part = frame.first(std::min(frame.size(), most_bytes_in_a_buffer(*queue.nic)));
        std::ranges::copy(part, idslb::data_of(mbuf));
        idslb::set_length(mbuf, part.size());
        frame = frame.subspan(part.size());
        if (first == nullptr) {
            first = mbuf;
        } else {
            rte_pktmbuf_chain(first, mbuf);
        }
    } while (!frame.empty());
    return first;
}

uint16_t receive(void* handle, rte_mbuf** mbufs, uint16_t most) {
    static const idslb::TimestampField timestamp;
    Queue& queue = *static_cast<Queue*>(handle);
    const std::scoped_lock guard(Nic::lock);
    if (queue.hairpin) std::abort();  // must never be polled
    uint16_t count = 0;
    for (; !Nic::paused && count < most && !queue.frames.empty(); queue.frames.pop_front()) {
        rte_mbuf* mbuf = as_mbufs(queue, queue.frames.front().bytes);
        if (mbuf == nullptr) {
            ++queue.nic->no_mbuf;
            break;
        }
        const uint64_t offloads = queue.nic->device->data->dev_conf.rxmode.offloads;
        if ((offloads & RTE_ETH_RX_OFFLOAD_TIMESTAMP) != 0) {
            // Nothing starts ice's clock but rte_eth_timesync_enable (ice/ice_ethdev.c:6650).
            timestamp.of(mbuf) = queue.nic->model == Model::ice ? 0 : queue.frames.front().timestamp;
            mbuf->ol_flags |= timestamp.flag();
        }
        if (queue.nic->fault == "trusts_checksums" ||  // asked or not, as igb under QEMU
            ((offloads & RTE_ETH_RX_OFFLOAD_TCP_CKSUM) != 0 &&
             has_valid_checksum(Headers(queue.frames.front().bytes))))
            mbuf->ol_flags |= RTE_MBUF_F_RX_L4_CKSUM_GOOD;
        mbufs[count++] = mbuf;
    }
    return count;
}

uint16_t transmit(void* handle, rte_mbuf** mbufs, uint16_t count) {
    const Queue& queue = *static_cast<Queue*>(handle);
    const std::scoped_lock guard(Nic::lock);
    uint16_t sent = 0;
    while (sent < count && queue.nic->link_is_up() &&
           queue.nic->transmit(static_cast<int16_t>(queue.id), idslb::frame_of(mbufs[sent]))) {
        rte_pktmbuf_free(mbufs[sent++]);
    }
    return sent;
}

int configure(Nic& nic) {
    const rte_eth_conf& conf = nic.device->data->dev_conf;
    std::erase_if(nic.rx,
                  [&nic](const auto& queue) { return queue.first >= nic.device->data->nb_rx_queues; });
    std::erase_if(nic.tx,
                  [&nic](const auto& queue) { return queue.first >= nic.device->data->nb_tx_queues; });
    if (is_virtual(nic.model)) return configure_virtual_device(nic);
    nic.table_size = nic.model == Model::bnxt ? 64 : 512;
    nic.rss = {};
    if (conf.rxmode.mq_mode != RTE_ETH_MQ_RX_RSS) return 0;
    const rte_eth_rss_conf& rss = conf.rx_adv_conf.rss_conf;
    nic.rss = {{rss.rss_key, rss.rss_key + rss.rss_key_len}, rss.rss_hf, {}};
    return 0;
}

// mlx5 makes its hairpin queues only now (mlx5/mlx5_devx.c:629).
int start(Nic& nic) {
    const auto own = static_cast<uint16_t>(
        std::ranges::count_if(nic.rx, [](const auto& queue) { return !queue.second.hairpin; }));
    if (nic.failing_call == "start_with_hairpin" && own != nic.rx.size()) return -EIO;
    if (nic.model == Model::mlx5 && std::has_single_bit(own)) nic.table_size = own;
    // Until the table is written, everything lands on the first queue.
    nic.rss.table.assign(nic.rss.key.empty() ? 0 : nic.table_size, 0);
    if (is_virtual(nic.model)) start_virtual_device(nic);
    nic.started = true;
    return 0;
}

Queue& add_queue(Nic& nic, bool rx, uint16_t id, uint16_t size) {
    Queue& queue = (rx ? nic.rx : nic.tx)[id];
    queue.nic = &nic;
    queue.id = id;
    queue.size = nic.model == Model::mlx5 ? std::bit_ceil(size) : size;  // mlx5/mlx5_rxq.c:666
    (rx ? nic.device->data->rx_queues : nic.device->data->tx_queues)[id] = &queue;
    return queue;
}

template <bool rx>
int add_hairpin_queue(rte_eth_dev* device, uint16_t id, uint16_t size, const rte_eth_hairpin_conf* conf) {
    return failable("hairpin_queue_setup", device, [=](Nic& nic) {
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
    int result = -ENODEV;
    for (auto& [id, queue] : nic.tx) {
        if (!queue.hairpin || queue.hairpin->port != rx_port) continue;
        Nic& other = *Nic::all.at(rx_port);
        if (!nic.started || !other.started) return -EBUSY;
        const auto back = other.rx[queue.hairpin->queue].hairpin;
        if (!back || back->port != nic.device->data->port_id || back->queue != id) return -EINVAL;
        queue.bound = true;
        result = 0;
    }
    return result;
}

void add_queue_operations(Operations& operations) {
    operations.set(Op::rx_queue_setup, [](rte_eth_dev* device, uint16_t id, uint16_t size, unsigned,
                                          const rte_eth_rxconf*, rte_mempool* pool) {
        if (rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM < device->data->mtu + 26)
            return -ENOSPC;  // no scatter
        if (const int refusal = check_virtual_queue(state_of<Nic>(device), size)) return refusal;
        return failable("rx_queue_setup", device,
                        [=](Nic& nic) { add_queue(nic, true, id, size).pool = pool; });
    });
    operations.set(Op::tx_queue_setup, [](rte_eth_dev* device, uint16_t id, uint16_t size, unsigned,
                                          const rte_eth_txconf* conf) {
        if ((conf->offloads & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE) != 0)
            return -EINVAL;  // would corrupt shared mbufs in silence
        if (const int refusal = check_virtual_queue(state_of<Nic>(device), size)) return refusal;
        return failable("tx_queue_setup", device, [=](Nic& nic) { add_queue(nic, false, id, size); });
    });
    operations.set(Op::reta_update, [](rte_eth_dev* device, rte_eth_rss_reta_entry64* groups, uint16_t size) {
        return failable("reta_update", device, [=](Nic& nic) {
            // gve/gve_ethdev.c:986, mana/mana.c:822
            if (nic.model == Model::mana || (nic.model == Model::gve && !nic.has_given_key)) return -ENOTSUP;
            if (size != nic.rss.table.size()) return -EINVAL;
            for (size_t i = 0; i < size; ++i)
                nic.rss.table[i] = groups[i / RTE_ETH_RETA_GROUP_SIZE].reta[i % RTE_ETH_RETA_GROUP_SIZE];
            return 0;
        });
    });
}

void add_counter_operations(Operations& operations) {
    operations.set(Op::stats_get, [](rte_eth_dev* device, rte_eth_stats* stats) {
        return failable("stats_get", device, [stats](Nic& nic) { *stats = usual_statistics(nic); });
    });
    operations.set(Op::xstats_get_names, [](rte_eth_dev* device, rte_eth_xstat_name* names, unsigned room) {
        return locked(device, [=](Nic& nic) {
            const auto all = extended_statistics(nic);
            for (size_t i = 0; names != nullptr && i < std::min<size_t>(room, all.size()); ++i)
                names[i].name[all[i].first.copy(names[i].name, RTE_ETH_XSTATS_NAME_SIZE - 1)] = 0;
            return static_cast<int>(all.size());
        });
    });
    operations.set(Op::xstats_get, [](rte_eth_dev* device, rte_eth_xstat* values, unsigned room) {
        return failable("xstats_get", device, [=](Nic& nic) {
            const auto all = extended_statistics(nic);
            for (size_t i = 0; i < std::min<size_t>(room, all.size()); ++i) values[i] = {i, all[i].second};
            return static_cast<int>(all.size());
        });
    });
}

void add_hairpin_operations(Operations& operations) {
    operations.set(Op::hairpin_cap_get, [](rte_eth_dev*, rte_eth_hairpin_cap* abilities) {
        abilities->max_nb_queues = UINT16_MAX;
        abilities->tx_cap.rte_memory = 1;
        abilities->max_rx_2_tx = abilities->max_tx_2_rx = 1;
        abilities->max_nb_desc = 8192;
        return 0;
    });
    operations.set(Op::rx_hairpin_queue_setup, add_hairpin_queue<true>);
    operations.set(Op::tx_hairpin_queue_setup, add_hairpin_queue<false>);
    operations.set(Op::hairpin_bind, [](rte_eth_dev* device, uint16_t rx_port) {
        return failable("hairpin_bind", device, [=](Nic& nic) { return bind_hairpin(nic, rx_port); });
    });
    operations.set(Op::hairpin_unbind, [](rte_eth_dev* device, uint16_t) {
        return locked(device, [](Nic& nic) {
            for (auto& [id, queue] : nic.tx) queue.bound = false;
        });
    });
}

template <bool value>
int set_promiscuous(rte_eth_dev* device) {
    return failable(value ? "promiscuous" : "promiscuous_disable", device,
                    [](Nic& nic) { nic.promiscuous = value; });
}

template <bool value>
int set_link(rte_eth_dev* device) {
    return failable("set_link", device, [](Nic& nic) { nic.set_enabled(value); });
}

int close_device(rte_eth_dev* device) {
    const std::unique_ptr<Nic> nic(&state_of<Nic>(device));
    shutdown(nic->wire.get(), SHUT_RD);
    nic->hardware.join();
    return locked(device, [device](Nic&) { Nic::all.erase(device->data->port_id); });
}

Operations make_operations(Model model) {
    Operations operations;
    operations.set(Op::infos_get, [](rte_eth_dev* device, rte_eth_dev_info* info) {
        return failable("infos_get", device, [info](Nic& nic) { describe_device(nic, *info); });
    });
    operations.set(Op::configure,
                   [](rte_eth_dev* device) { return failable("configure", device, configure); });
    operations.set(Op::start, [](rte_eth_dev* device) { return failable("start", device, start); });
    operations.set(Op::stop, [](rte_eth_dev* device) {
        return locked(device, [](Nic& nic) {
            const std::string text = nic.describe();  // tells the test what was left behind
            nic.send(WireHeader::stop_port, 0, {reinterpret_cast<const uint8_t*>(text.data()), text.size()});
            nic.stop();
        });
    });
    operations.set(Op::close, close_device);
    // virtio has the operations, but refuses them if its host lacks a feature (virtio/virtio_ethdev.c:393).
    if (!is_virtual(model) || model == Model::vmxnet3) {
        operations.set(Op::promiscuous_enable, set_promiscuous<true>);
        operations.set(Op::promiscuous_disable, set_promiscuous<false>);
    }
    operations.set(Op::mtu_set, [](rte_eth_dev* device, uint16_t mtu) {
        return failable("mtu_set", device, [mtu](Nic& nic) {
            // mana leaves this to the kernel's driver, which knows the host's limit (mana/mana.c:819).
            if (nic.model == Model::mana && nic.fault == "no_jumbo" && mtu > RTE_ETHER_MTU) return -EINVAL;
            return nic.started ? -EBUSY : 0;
        });
    });
    operations.set(Op::link_update, [](rte_eth_dev* device, int) {
        return locked(device,
                      [](Nic& nic) { nic.device->data->dev_link.link_status = nic.link_is_up() ? 1 : 0; });
    });
    add_counter_operations(operations);
    add_queue_operations(operations);
    if (model == Model::gve || model == Model::mana) {
        operations.set(Op::rss_hash_update, [](rte_eth_dev* device, rte_eth_rss_conf* conf) {
            return failable("rss_hash_update", device,
                            [conf](Nic& nic) { return update_virtual_hash(nic, *conf); });
        });
    }
    if (is_virtual(model)) return operations;
    operations.set(Op::set_link_up, set_link<true>);
    operations.set(Op::set_link_down, set_link<false>);
    if (model != Model::ice) {
        operations.set(Op::flow_ctrl_get, [](rte_eth_dev*, rte_eth_fc_conf* conf) {
            conf->mode = RTE_ETH_FC_FULL;
            return 0;
        });
        operations.set(Op::flow_ctrl_set, [](rte_eth_dev* device, rte_eth_fc_conf* conf) {
            return failable("flow_ctrl_set", device,
                            [conf](Nic& nic) { nic.pause_frames = conf->mode != RTE_ETH_FC_NONE; });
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

template <Model model>
int probe(rte_vdev_device* vdev) {
    static const Operations operations = make_operations(model);
    auto nic = std::make_unique<Nic>();
    nic->wire = idslb::connect_unix(device_argument(vdev, "wire"), SOCK_SEQPACKET, 0);
    if (!nic->wire) return -EINVAL;
    const int buffer = 64 << 20;
    setsockopt(nic->wire.get(), SOL_SOCKET, SO_SNDBUFFORCE, &buffer, sizeof buffer);
    nic->model = model;
    nic->table_size = model == Model::bnxt ? 0 : 512;
    nic->failing_call = device_argument(vdev, "fail");
    nic->fault = device_argument(vdev, "fault");
    nic->blocks_per_rule = std::stoul(device_argument(vdev, "blocks", "2"));
    nic->rule_capacity = std::stoul(device_argument(vdev, "rules", "8192"));
    const idslb::TimestampField registered_while_the_heap_may_grow;
    nic->device = create_device(vdev, operations, nic.get(), receive, transmit);
    if (nic->device == nullptr) return -ENODEV;
    nic->device->data->mac_addrs[0] = {{2, 0, 0, 0, 0xee, 0xee}};
    nic->hardware = std::thread(&Nic::run_hardware, nic.get());
    const std::scoped_lock guard(Nic::lock);
    const uint16_t id = nic->device->data->port_id;
    Nic::all[id] = nic.release();
    return 0;
}

// A device gets the first driver whose name or alias begins its own name.
template <Model model>
bool register_model(const char* name, const char* alias) noexcept {
    static rte_vdev_driver driver;
    driver.alias = alias;
    return register_driver(driver, name, probe<model>);
}

[[maybe_unused]] const bool registered = register_model<Model::mlx5>("mlx5_pci", "net_emu_mlx5") &&
                                         register_model<Model::ice>("net_ice", "net_emu_ice") &&
                                         register_model<Model::i40e>("net_i40e", "net_emu_i40e") &&
                                         register_model<Model::bnxt>("net_bnxt", "net_emu_bnxt") &&
                                         register_model<Model::ena>("net_ena", "net_emu_ena") &&
                                         register_model<Model::gve>("net_gve", "net_emu_gve") &&
                                         register_model<Model::mana>("net_mana", "net_emu_mana") &&
                                         register_model<Model::virtio>("net_virtio", "net_emu_virtio") &&
                                         register_model<Model::vmxnet3>("net_vmxnet3", "net_emu_vmxnet3") &&
                                         register_model<Model::none>("net_emu", nullptr);

}  // namespace
