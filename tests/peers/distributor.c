/* The benchmark's round trip, made with DPDK's rte_distributor: one core receives, spreads by address
 * pair and transmits, and a worker on the other reads each header. Runs until it is killed.
 *
 *   distributor EAL-OPTION...   (two lcores and two ports) */

#include <rte_distributor.h>
#include <rte_hash_crc.h>

#include "ports.h"

static volatile uint64_t headers_read;

static int work(void* distributor) {
    struct rte_mbuf* packets[8];
    for (int count = 0;;) {
        count = rte_distributor_get_pkt(distributor, 0, packets, packets, (unsigned)count);
        for (int i = 0; i < count; ++i) headers_read += rte_pktmbuf_mtod(packets[i], uint8_t*)[23];
    }
    return 0;
}

static void send_back(struct rte_distributor* distributor) {
    struct rte_mbuf* done[2 * BURST];
    struct rte_mbuf* by_port[2][2 * BURST];
    uint16_t counts[2] = {0};
    const int count = rte_distributor_returned_pkts(distributor, done, 2 * BURST);
    for (int i = 0; i < count; ++i) by_port[done[i]->port ^ 1][counts[done[i]->port ^ 1]++] = done[i];
    for (uint16_t port = 0; port < 2; ++port) send_or_free(port, by_port[port], counts[port]);
}

int main(int count, char** arguments) {
    if (rte_eal_init(count, arguments) < 0) return 1;
    struct rte_distributor* distributor = rte_distributor_create("peer", 0, 1, RTE_DIST_ALG_BURST);
    if (distributor == NULL || !start_ports()) return 1;
    rte_eal_remote_launch(work, distributor, rte_get_next_lcore(-1U, 1, 0));

    for (uint16_t port = 0;; port ^= 1) {
        struct rte_mbuf* packets[BURST];
        const uint16_t received = rte_eth_rx_burst(port, 0, packets, BURST);
        for (uint16_t i = 0; i < received; ++i) {
            const struct addresses found = find_addresses(packets[i]);
            uint32_t addresses[2]; /* the last word of each */
            memcpy(&addresses[0], found.source + found.size - 4, 4);
            memcpy(&addresses[1], found.source + 2 * found.size - 4, 4);
            packets[i]->hash.usr = rte_hash_crc_4byte(addresses[0] ^ addresses[1], 0);
            packets[i]->port = port;
        }
        rte_distributor_process(distributor, packets, received);
        send_back(distributor);
    }
}
