// The parts of DPDK 24.11's driver interface that the test drivers use. Debian installs
// rte_flow_driver.h, which includes this header by name, but not the header itself.
// Offsets are those of librte_ethdev.so.25; create_device() checks them against the library.
#pragma once

#include <rte_ethdev.h>

#include <cstddef>

static_assert(RTE_VER_YEAR == 24 && RTE_VER_MONTH == 11, "check these layouts against this DPDK release");

extern "C" {

struct rte_eth_dev_data {
    char name[RTE_ETH_NAME_MAX_LEN];
    void** rx_queues;
    void** tx_queues;
    uint16_t nb_rx_queues;
    uint16_t nb_tx_queues;
    uint16_t unused_sriov[3];
    void* dev_private;
    rte_eth_link dev_link;
    rte_eth_conf dev_conf;
    uint16_t mtu;
    uint32_t unused_buffer_size;
    uint64_t unused_failures;
    rte_ether_addr* mac_addrs;
    uint64_t unused_filters[129];
    uint16_t port_id;
    uint8_t state_bits;
    uint8_t rx_queue_state[RTE_MAX_QUEUES_PER_PORT];
    uint8_t tx_queue_state[RTE_MAX_QUEUES_PER_PORT];
    uint32_t dev_flags;
    int numa_node;
};

struct rte_eth_dev {
    eth_rx_burst_t rx_pkt_burst;
    eth_tx_burst_t tx_pkt_burst;
    void* unused_fast_path[7];
    rte_eth_dev_data* data;
    void* process_private;
    void* const* dev_ops;  // indexed by DeviceOperation
    void* unused_flow_fast_path;
    rte_device* device;
};

struct rte_vdev_device;

struct rte_vdev_driver {
    void* unused_links[4];
    const char* name;
    const char* alias;
    int (*probe)(rte_vdev_device*);
    int (*remove)(rte_vdev_device*);
    void* unused_dma[2];
    uint32_t flags;
};

void rte_vdev_register(rte_vdev_driver* driver);
rte_eth_dev* rte_eth_dev_allocate(const char* name);
rte_eth_dev* rte_eth_dev_allocated(const char* name);
void rte_eth_dev_probing_finish(rte_eth_dev* device);
}

enum class DeviceOperation : uint8_t {
    configure = 0,
    start = 1,
    stop = 2,
    set_link_up = 3,
    set_link_down = 4,
    close = 5,
    link_update = 7,
    promiscuous_enable = 12,
    promiscuous_disable = 13,
    allmulticast_enable = 14,
    allmulticast_disable = 15,
    mtu_set = 20,
    stats_get = 21,
    xstats_get = 23,
    xstats_get_names = 25,
    infos_get = 27,
    rx_queue_setup = 45,
    tx_queue_setup = 49,
    flow_ctrl_get = 54,
    flow_ctrl_set = 55,
    rss_hash_update = 64,
    reta_update = 66,
    flow_ops_get = 74,
    hairpin_cap_get = 90,
    rx_hairpin_queue_setup = 91,
    tx_hairpin_queue_setup = 92,
    hairpin_bind = 97,
    hairpin_unbind = 98,
};

static_assert(offsetof(rte_eth_dev_data, state_bits) == 0xd7a && offsetof(rte_eth_dev, dev_ops) == 0x58);
