// net_loop0,file=IN.pcap[,copies=N]: a benchmark port that receives a capture over and over, going
// round N shifted copies of it, and frees what it is sent. net_pcap's infinite_rx does the same, but needs an
// mbuf for each packet in the file. With scatter=1, each packet after the first round is from a random copy,
// so that no prefetcher can guess its flow. With traffic=KIND, it receives what idslb-replay generates. With
// after=PATH, it receives nothing until that file exists. With turns=PATH, it receives only as many packets
// as that file allows, and notes there when the last of them was freed.
#include <fcntl.h>
#include <rte_memcpy.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <vector>

#include "replay/traffic/workloads.hpp"
#include "vdev.hpp"

namespace {

// The counts are of packets since the start. tools/benchmarks/steady_state.py has the other side.
struct Turns {
    std::atomic<uint64_t> allowed;
    std::atomic<uint64_t> finished;
    std::atomic<uint64_t> finished_ns;  // on the monotonic clock
};

struct Loop {
    idslb::PacketLoop packet_loop;
    idslb::Cursor head;
    std::string awaited_file;
    Turns* turns = nullptr;
    rte_mempool* pool = nullptr;
    rte_eth_stats stats{};
    uint64_t scatter_after = UINT64_MAX;  // packets
    uint64_t chance = 0;
};

size_t write_scattered(Loop& loop, uint8_t* out) {
    loop.chance = loop.chance * 6364136223846793005 + 1442695040888963407;
    if (++loop.head.frame == loop.packet_loop.size()) loop.head.frame = 0;
    return loop.packet_loop.write(loop.head.frame,
                                  static_cast<uint32_t>((loop.chance >> 32) * loop.head.period >> 32), out);
}

Turns* map_turns(const std::string& path) {
    const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
    if (file < 0) return nullptr;
    void* memory = mmap(nullptr, sizeof(Turns), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return memory != MAP_FAILED ? static_cast<Turns*>(memory) : nullptr;
}

// A turn lasts until every buffer is back, so that packets in flight are paid for.
uint64_t left_in_turn(Loop& loop) {
    const uint64_t received = loop.stats.ipackets;
    const uint64_t left = loop.turns->allowed - received;
    if (left == 0 && loop.turns->finished != received && rte_mempool_full(loop.pool) != 0) {
        loop.turns->finished_ns = std::chrono::steady_clock::now().time_since_epoch().count();
        loop.turns->finished = received;
    }
    return left;
}

uint16_t receive(void* queue, rte_mbuf** mbufs, uint16_t count) {
    Loop& loop = *static_cast<Loop*>(queue);
    if (!loop.awaited_file.empty() && access(loop.awaited_file.c_str(), F_OK) != 0) return 0;
    loop.awaited_file.clear();
    if (loop.turns != nullptr) count = static_cast<uint16_t>(std::min<uint64_t>(count, left_in_turn(loop)));
    if (count == 0) return 0;
    if (loop.packet_loop.size() == 0 || rte_pktmbuf_alloc_bulk(loop.pool, mbufs, count) != 0) return 0;
    for (rte_mbuf* mbuf : std::span(mbufs, count)) {
        bool is_attack = false;
        uint8_t* data = rte_pktmbuf_mtod(mbuf, uint8_t*);
        mbuf->pkt_len = mbuf->data_len =
            static_cast<uint16_t>(loop.stats.ipackets >= loop.scatter_after
                                      ? write_scattered(loop, data)
                                      : loop.head.write_next(loop.packet_loop, data, is_attack));
    }
    loop.stats.ipackets += count;
    return count;
}

uint16_t transmit(void* queue, rte_mbuf** mbufs, uint16_t count) {
    rte_pktmbuf_free_bulk(mbufs, count);
    static_cast<Loop*>(queue)->stats.opackets += count;
    return count;
}

Operations make_operations() {
    using Op = DeviceOperation;
    Operations operations;
    for (const Op trivial : {Op::configure, Op::stop, Op::link_update, Op::promiscuous_enable})
        operations.set(trivial, [](rte_eth_dev*) { return 0; });
    operations.set(Op::start, [](rte_eth_dev* device) {
        device->data->rx_queue_state[0] = device->data->tx_queue_state[0] = RTE_ETH_QUEUE_STATE_STARTED;
        return 0;
    });
    operations.set(Op::close, [](rte_eth_dev* device) {
        delete &state_of<Loop>(device);
        return 0;
    });
    operations.set(Op::infos_get, [](rte_eth_dev*, rte_eth_dev_info* info) {
        info->max_rx_queues = info->max_tx_queues = info->max_mac_addrs = 1;
        info->max_rx_pktlen = RTE_ETHER_MAX_LEN;
        return 0;
    });
    operations.set(Op::stats_get, [](rte_eth_dev* device, rte_eth_stats* stats) {
        *stats = state_of<Loop>(device).stats;
        return 0;
    });
    operations.set(Op::rx_queue_setup, [](rte_eth_dev* device, uint16_t, uint16_t, unsigned,
                                          const rte_eth_rxconf*, rte_mempool* pool) {
        state_of<Loop>(device).pool = pool;
        device->data->rx_queues[0] = device->process_private;
        return 0;
    });
    operations.set(Op::tx_queue_setup, [](rte_eth_dev* device) {
        device->data->tx_queues[0] = device->process_private;
        return 0;
    });
    return operations;
}

int probe(rte_vdev_device* vdev) {
    static const Operations operations = make_operations();
    auto loop = std::make_unique<Loop>();
    if (const std::string path = device_argument(vdev, "file"); !path.empty()) {
        loop->packet_loop = idslb::PacketLoop::of_capture(path);
        loop->head.period = std::stoul(device_argument(vdev, "copies", "1"));
        if (device_argument(vdev, "scatter") == "1")
            loop->scatter_after = loop->head.period * loop->packet_loop.size();
        loop->chance = std::hash<std::string>()(path);
        if (loop->packet_loop.longest_frame() > RTE_ETHER_MAX_LEN) return -EMSGSIZE;
    }
    if (const std::string kind = device_argument(vdev, "traffic"); !kind.empty())
        loop->packet_loop = idslb::make_workload(kind, {});
    loop->awaited_file = device_argument(vdev, "after");
    if (const std::string path = device_argument(vdev, "turns"); !path.empty()) {
        loop->turns = map_turns(path);
        if (loop->turns == nullptr) return -ENOENT;
    }
    return create_device(vdev, operations, loop.release(), receive, transmit) != nullptr ? 0 : -ENODEV;
}

rte_vdev_driver driver;
[[maybe_unused]] const bool registered = register_driver(driver, "net_loop", probe);

}  // namespace
