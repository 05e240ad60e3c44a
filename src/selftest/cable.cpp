#include "selftest/cable.hpp"

#include <bit>
#include <numeric>

#include "balance/budgets.hpp"
#include "dpdk/mbuf.hpp"

namespace idslb {
namespace {

// Not a power of two, so that a port which kept its own RSS table is unlikely to agree by chance.
constexpr uint16_t wanted_queues = 3;

uint16_t queues_for(const Port& port) {
    return port.traits().rss_table_size != 0 ? port.traits().rx_queues_for(wanted_queues) : 1;
}

Ownership ownership_for(const std::vector<std::unique_ptr<Port>>& ports) {
    std::vector<uint8_t> cores(wanted_queues);
    uint16_t period = Ownership::max_period;
    for (const auto& port : ports) {
        if (queues_for(*port) == 1) continue;
        cores.resize(std::min<size_t>(cores.size(), queues_for(*port)));
        period = std::min(period, std::bit_floor(port->traits().rss_table_size));
    }
    std::iota(cores.begin(), cores.end(), 0);
    return {cores, period};
}

}  // namespace

Cable::Cable(const Settings& settings, const RuntimeFolder& folder)
    : ports_(open_ports(settings, folder)), queues_{}, ownership_(ownership_for(ports_)) {
    const PortTraits& traits = port(0).traits();
    pool_.emplace("packets", 2 * (wanted_queues + 2) * most_descriptors, 256, traits.max_frame(),
                  traits.node);
    std::vector<PortSetup> setups;
    for (const unsigned end : {0, 1}) {
        queues_.at(end) = std::min<uint16_t>(queues_for(port(end)), ownership_.cores().size());
        setups.push_back({.pool = pool_->get(),
                          .rx_queues = queues(end),
                          .tx_queues = 1,
                          .ownership = &ownership_,
                          .most_descriptors = most_descriptors,
                          .hairpin_to = end ^ 1});
    }
    start_ports(ports_, setups, false);
}

Cable::~Cable() {
    rules_ = {};
    for (const auto& port : ports_) port->unbind_hairpin();
}

const NicRules* Cable::rules(unsigned end) {
    auto& opened = rules_.at(end);
    if (!opened) opened = port(end).open_rules();
    return opened->get();
}

Cable::Batch Cable::prepare(unsigned to, const std::vector<Probe>& probes) {
    Batch batch{to, next_serial_};
    for (const Probe& probe : probes) batch.frames.push_back(probe.frame(next_serial_++));
    batch.arrivals.resize(probes.size());
    return batch;
}

size_t Cable::send(unsigned to, std::span<const Data> frames) const {
    size_t total = 0;
    while (total < frames.size()) {
        std::array<rte_mbuf*, burst_size> all;
        std::span<rte_mbuf*> mbufs(all.data(), std::min(all.size(), frames.size() - total));
        if (rte_pktmbuf_alloc_bulk(pool_->get(), mbufs.data(), mbufs.size()) != 0) break;
        for (size_t i = 0; i < mbufs.size(); ++i) {
            std::ranges::copy(frames[total + i], data_of(mbufs[i]));
            set_length(mbufs[i], frames[total + i].size());
        }
        wait_until([&] {
            const Sent sent = port(to ^ 1).transmit(0, mbufs);
            total += sent.count;
            mbufs = mbufs.subspan(sent.count);
            return mbufs.empty() || sent.next_refused;
        });
        rte_pktmbuf_free_bulk(mbufs.data(), mbufs.size());
        if (!mbufs.empty()) break;
    }
    return total;
}

void Cable::receive(unsigned at, const std::function<void(const rte_mbuf*, uint16_t)>& take) const {
    for (uint16_t queue = 0; queue < queues(at); ++queue) {
        std::array<rte_mbuf*, burst_size> mbufs;
        const uint16_t count = port(at).receive(queue, mbufs);
        for (const rte_mbuf* mbuf : std::span(mbufs).first(count)) take(mbuf, queue);
        rte_pktmbuf_free_bulk(mbufs.data(), count);
    }
}

void Cable::collect(Batch& batch) const {
    receive(batch.to, [&batch](const rte_mbuf* mbuf, uint16_t queue) {
        const Bytes frame(data_of(mbuf), mbuf->data_len);
        const auto serial = Probe::serial_of(frame);
        if (!serial || *serial - batch.first_serial >= batch.frames.size()) return;
        const size_t index = *serial - batch.first_serial;
        batch.arrivals[index] = {queue, std::ranges::equal(frame, batch.frames[index]),
                                 has_good_checksum(mbuf)};
    });
}

bool Cable::await(Batch& batch, size_t first, size_t end) const {
    return wait_until([&] {
        collect(batch);
        while (first < end && batch.arrivals[first]) ++first;
        return first == end;
    });
}

Cable::Batch Cable::exchange(unsigned to, const std::vector<Probe>& probes) {
    Batch batch = prepare(to, probes);
    for (size_t first = 0; first < probes.size(); first += burst_size) {
        const size_t count = std::min<size_t>(burst_size, probes.size() - first);
        send(to, std::span(batch.frames).subspan(first, count));
        if (!await(batch, first, first + count)) break;
    }
    return batch;
}

bool Cable::wait_until(const std::function<bool()>& condition, Nanoseconds longest) {
    for (const Nanoseconds start = monotonic_time(); !condition();) {
        if (interrupted != 0) throw std::runtime_error("interrupted");
        const Nanoseconds waited = monotonic_time() - start;
        if (waited > longest) return false;
        if (waited > millisecond) sleep_for(100 * microsecond);
    }
    return true;
}

}  // namespace idslb
