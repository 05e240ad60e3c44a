/* What the benchmarks' peers share: two ports, each with one queue a way. */
#pragma once

#include <rte_ethdev.h>

#define BURST 64

static inline bool start_ports(void) {
    struct rte_mempool* pool =
        rte_pktmbuf_pool_create("packets", 65535, 256, 0, RTE_MBUF_DEFAULT_BUF_SIZE, 0);
    for (uint16_t port = 0; port < 2; ++port) {
        if (pool == NULL || rte_eth_dev_configure(port, 1, 1, &(struct rte_eth_conf){0}) != 0 ||
            rte_eth_rx_queue_setup(port, 0, 1024, 0, NULL, pool) != 0 ||
            rte_eth_tx_queue_setup(port, 0, 1024, 0, NULL) != 0 || rte_eth_dev_start(port) != 0)
            return false;
    }
    return true;
}

static inline void send_or_free(uint16_t port, struct rte_mbuf** packets, uint16_t count) {
    const uint16_t sent = rte_eth_tx_burst(port, 0, packets, count);
    rte_pktmbuf_free_bulk(packets + sent, count - sent);
}

/* Where a frame's addresses are. Peers trust the benchmark's frames, and check nothing. */
struct addresses {
    const uint8_t* source; /* the destination and the ports follow */
    size_t size;
    uint16_t vlan;
    uint8_t protocol;
};

static inline struct addresses find_addresses(const struct rte_mbuf* packet) {
    const uint8_t* frame = rte_pktmbuf_mtod(packet, const uint8_t*);
    const bool tagged = frame[12] == 0x81;
    const uint8_t* ip = frame + (tagged ? 18 : 14);
    const uint16_t vlan = tagged ? (uint16_t)(frame[14] << 8 | frame[15]) & 0xfff : 0;
    return ip[0] >> 4 == 6 ? (struct addresses){ip + 8, 16, vlan, ip[6]}
                           : (struct addresses){ip + 12, 4, vlan, ip[9]};
}
