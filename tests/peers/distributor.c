/* The benchmark's round trip, made with DPDK's rte_distributor: one core receives, spreads by address
 * pair and transmits, and a worker on the other reads each header. Runs until it is killed.
 *
 *   distributor EAL-OPTION...   (two lcores and two ports) */

#include <rte_distributor.h>
#include <rte_ethdev.h>
#include <rte_hash_crc.h>

#define BURST 64

static volatile uint64_t headers_read;

static int work(void* distributor) {
    struct rte_mbuf* packets[8];
    for (int count = 0;;) {
        count = rte_distributor_get_pkt(distributor, 0, packets, packets, (unsigned)count);
        for (int i = 0; i < count; ++i) headers_read += rte_pktmbuf_mtod(packets[i], uint8_t*)[23];
    }
    return 0;
}

static bool start_port(uint16_t port, struct rte_mempool* pool) {
    return rte_eth_dev_configure(port, 1, 1, &(struct rte_eth_conf){0}) == 0 &&
           rte_eth_rx_queue_setup(port, 0, 1024, 0, NULL, pool) == 0 &&
           rte_eth_tx_queue_setup(port, 0, 1024, 0, NULL) == 0 && rte_eth_dev_start(port) == 0;
}

static void send_back(struct rte_distributor* distributor) {
    struct rte_mbuf* done[2 * BURST];
    struct rte_mbuf* by_port[2][2 * BURST];
    uint16_t counts[2] = {0};
    const int count = rte_distributor_returned_pkts(distributor, done, 2 * BURST);
    for (int i = 0; i < count; ++i) by_port[done[i]->port ^ 1][counts[done[i]->port ^ 1]++] = done[i];
    for (uint16_t port = 0; port < 2; ++port) {
        const uint16_t sent = rte_eth_tx_burst(port, 0, by_port[port], counts[port]);
        rte_pktmbuf_free_bulk(by_port[port] + sent, counts[port] - sent);
    }
}

int main(int count, char** arguments) {
    if (rte_eal_init(count, arguments) < 0) return 1;
    struct rte_mempool* pool =
        rte_pktmbuf_pool_create("packets", 65535, 256, 0, RTE_MBUF_DEFAULT_BUF_SIZE, 0);
    struct rte_distributor* distributor = rte_distributor_create("peer", 0, 1, RTE_DIST_ALG_BURST);
    if (pool == NULL || distributor == NULL || !start_port(0, pool) || !start_port(1, pool)) return 1;
    rte_eal_remote_launch(work, distributor, rte_get_next_lcore(-1U, 1, 0));

    for (uint16_t port = 0;; port ^= 1) {
        struct rte_mbuf* packets[BURST];
        const uint16_t received = rte_eth_rx_burst(port, 0, packets, BURST);
        for (uint16_t i = 0; i < received; ++i) {
            uint32_t addresses[2];
            memcpy(addresses, rte_pktmbuf_mtod_offset(packets[i], uint8_t*, 26), sizeof addresses);
            packets[i]->hash.usr = rte_hash_crc_4byte(addresses[0] ^ addresses[1], 0);
            packets[i]->port = port;
        }
        rte_distributor_process(distributor, packets, received);
        send_back(distributor);
    }
}
