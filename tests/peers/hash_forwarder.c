/* The benchmark's bypass, made with DPDK's rte_hash: one core receives, finds each packet's flow, counts it
 * there and transmits. It checks no header and ages no flow. Runs until it is killed.
 *
 *   hash-forwarder EAL-OPTION...   (one lcore and two ports) */

#include <rte_hash.h>
#include <rte_hash_crc.h>
#include <rte_malloc.h>

#include "ports.h"

#define FLOWS (5 << 18)

/* As in DPDK's l3fwd, each IP version has its table, with keys of a size that rte_hash compares fast. */
struct table {
    struct rte_hash* hash;
    struct counters {
        uint64_t packets[2];
        uint64_t bytes[2];
    }* counters;
    unsigned count;
    uint8_t keys[BURST][48];
    bool reversed[BURST];
    uint32_t lengths[BURST];
};

static bool make_table(struct table* table, const char* name, uint32_t key_size) {
    table->hash = rte_hash_create(&(struct rte_hash_parameters){
        .name = name, .entries = FLOWS, .key_len = key_size, .hash_func = rte_hash_crc});
    table->counters = rte_calloc(name, FLOWS + 1, sizeof *table->counters, RTE_CACHE_LINE_SIZE);
    return table->hash != NULL && table->counters != NULL;
}

static __rte_always_inline void add_key(struct table* table, const struct addresses* found, size_t size,
                                        uint32_t length) {
    uint32_t ends[2]; /* any order serves, if both directions agree on it */
    memcpy(&ends[0], found->source + size - 4, 4);
    memcpy(&ends[1], found->source + 2 * size - 4, 4);
    const size_t first = ends[0] > ends[1];
    uint8_t* key = table->keys[table->count];
    memcpy(key, found->source + first * size, size);
    memcpy(key + size, found->source + (first ^ 1) * size, size);
    memcpy(key + 2 * size, found->source + 2 * size + 2 * first, 2);
    memcpy(key + 2 * size + 2, found->source + 2 * size + 2 * (first ^ 1), 2);
    memcpy(key + 2 * size + 4, &(uint32_t){(uint32_t)found->vlan << 8 | found->protocol}, 4);
    table->reversed[table->count] = first;
    table->lengths[table->count++] = length;
}

static void count_flows(struct table* table) {
    const void* keys[BURST];
    int32_t places[BURST];
    for (unsigned i = 0; i < table->count; ++i) keys[i] = table->keys[i];
    if (table->count != 0) rte_hash_lookup_bulk(table->hash, keys, table->count, places);
    for (unsigned i = 0; i < table->count; ++i) {
        if (places[i] < 0) places[i] = rte_hash_add_key(table->hash, keys[i]);
        if (places[i] < 0) rte_exit(1, "the table is full\n");
        rte_prefetch0(&table->counters[places[i]]);
    }
    for (unsigned i = 0; i < table->count; ++i) {
        ++table->counters[places[i]].packets[table->reversed[i]];
        table->counters[places[i]].bytes[table->reversed[i]] += table->lengths[i];
    }
    table->count = 0;
}

int main(int count, char** arguments) {
    static struct table ipv4;
    static struct table ipv6;
    if (rte_eal_init(count, arguments) < 0 || !make_table(&ipv4, "ipv4", 16) ||
        !make_table(&ipv6, "ipv6", 48) || !start_ports())
        return 1;
    for (uint16_t port = 0;; port ^= 1) {
        struct rte_mbuf* packets[BURST];
        const uint16_t received = rte_eth_rx_burst(port, 0, packets, BURST);
        for (uint16_t i = 0; i < received; ++i) {
            const struct addresses found = find_addresses(packets[i]);
            if (found.size == 4) {
                add_key(&ipv4, &found, 4, packets[i]->pkt_len);
            } else {
                add_key(&ipv6, &found, 16, packets[i]->pkt_len);
            }
        }
        count_flows(&ipv4);
        count_flows(&ipv6);
        send_or_free(port ^ 1, packets, received);
    }
}
