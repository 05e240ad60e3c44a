/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Leads from a frame to its flow and session in one step, so that a batch's can be prefetched. A flow that
 * finds no room here only takes the lane. Each flow points back at its entry, and clears it when it ends. */
#include "internals/short_path/short_path.h"

#include <sys/mman.h>

#include "flow-storage.h"
#include "suricata.h"

#define ROW_BITS 15
#define ROW_SIZE 2
#define ENTRY_COUNT (ROW_SIZE << ROW_BITS)
#define HUGE_PAGE (2 << 20)

static FlowStorageId storage;

static void hold_entry(struct entry* entry) {
    while (__atomic_exchange_n(&entry->is_busy, true, __ATOMIC_ACQUIRE)) sched_yield();
}

static void release_entry(struct entry* entry) {
    __atomic_store_n(&entry->is_busy, false, __ATOMIC_RELEASE);
}

/* If another flow has taken the entry over, that one loses it and enters again. */
static void clear_entry(void* data) {
    struct entry* entry = data;
    hold_entry(entry);
    entry->flow = NULL;
    entry->key = 0;
    release_entry(entry);
}

void register_short_path(void) {
    storage = FlowStorageRegister("idslb-short-path", sizeof(void*), NULL, clear_entry);
    if (storage.id < 0) FatalError("cannot register the short path's flow storage");
}

/* They are never freed, because flows outlive their worker thread. */
struct entry* make_entries(void) {
    const size_t size = ENTRY_COUNT * sizeof(struct entry);
    uint8_t* area = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED) return NULL;
    area += -(uintptr_t)area % HUGE_PAGE;
    madvise(area, size, MADV_HUGEPAGE);
    return (struct entry*)area;
}

void forget_entries(struct entry* entries) {
    for (uint32_t i = 0; i < ENTRY_COUNT; ++i) {
        if (entries[i].key != 0) clear_entry(&entries[i]);
    }
}

static uint64_t mix(uint64_t value) {
    const unsigned __int128 product = (unsigned __int128)value * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t hash_of_end(const struct plain_frame* frame, size_t which, uint16_t port) {
    if (!frame->is_ipv6) return mix((uint64_t)read_32_bits(frame->addresses + 4 * which) << 16 | port);
    uint64_t halves[2];
    memcpy(halves, frame->addresses + sizeof halves * which, sizeof halves);
    return mix(mix(halves[0] ^ port) ^ halves[1]);
}

/* The same for both directions, and never 0. TCP and UDP with the same ends are rare, and share a key. */
uint32_t key_of(const struct plain_frame* frame, uint8_t link) {
    const uint64_t one = hash_of_end(frame, 0, frame->source_port);
    const uint64_t other = hash_of_end(frame, 1, frame->destination_port);
    const uint32_t tags = (uint32_t)(frame->vlans[0] & g_vlan_mask) << 12 | (frame->vlans[1] & g_vlan_mask);
    return (uint32_t)(mix(mix(MIN(one, other) ^ (tags << 8 | link)) ^ MAX(one, other)) >> 32) | 1;
}

static uint32_t row_start(uint32_t key) {
    return (key >> (32 - ROW_BITS)) * ROW_SIZE;
}

void prefetch_row(const struct entry* entries, uint32_t key) {
    for (unsigned i = 0; i < ROW_SIZE; ++i) __builtin_prefetch(&entries[row_start(key) + i], 1);
}

struct entry* find_entry(struct entry* entries, uint32_t key) {
    struct entry* row = &entries[row_start(key)];
    for (unsigned i = 0; i < ROW_SIZE; ++i) {
        if (row[i].key == key) return &row[i];
    }
    return NULL;
}

/* It must not wait for the lock, because a thread that frees the flow holds that and waits for the entry. */
Flow* lock_flow_of(struct entry* entry) {
    hold_entry(entry);
    Flow* flow = entry->flow;
    const bool is_locked = flow != NULL && FLOWLOCK_TRYWRLOCK(flow) == 0;
    release_entry(entry);
    if (!is_locked) return NULL;
    /* A flow with an end has left Suricata's table, and only waits to be logged. */
    if (flow->flow_end_flags == 0) return flow;
    FLOWLOCK_UNLOCK(flow);
    return NULL;
}

static struct entry* entry_of(const Flow* flow) {
    struct entry* entry = flow->storage[storage.id].ptr;
    return entry != NULL && entry->flow == flow ? entry : NULL;
}

/* A free one, or else the one that has been idle for longest. */
static struct entry* choose_entry(struct entry* row, uint16_t second) {
    struct entry* chosen = row;
    for (struct entry* entry = row; entry != row + ROW_SIZE; ++entry) {
        if (entry->flow == NULL) return entry;
        if ((uint16_t)(second - entry->last_second) > (uint16_t)(second - chosen->last_second))
            chosen = entry;
    }
    return chosen;
}

struct entry* entry_for(struct entry* entries, uint32_t key, Flow* flow) {
    struct entry* earlier = entry_of(flow);
    struct entry* entry = find_entry(entries, key);
    if (entry != NULL && entry == earlier) return entry;
    /* The flow has come from another thread. */
    if (earlier != NULL) clear_entry(earlier);
    const uint16_t second = (uint16_t)SCTIME_SECS(flow->lastts);
    if (entry == NULL) entry = choose_entry(&entries[row_start(key)], second);
    hold_entry(entry);
    entry->flow = flow;
    entry->key = key;
    entry->last_second = second;
    memset(entry->directions, 0, sizeof entry->directions);
    release_entry(entry);
    flow->storage[storage.id].ptr = entry;
    return entry;
}

void close_short_path_for(const Flow* flow) {
    struct entry* entry = entry_of(flow);
    if (entry != NULL) entry->directions[0].is_open = entry->directions[1].is_open = false;
}
