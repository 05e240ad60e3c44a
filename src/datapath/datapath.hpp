#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "balance/quotas.hpp"
#include "copy/copies.hpp"
#include "datapath/flows/tracer.hpp"
#include "datapath/queue_map.hpp"
#include "datapath/snapshot.hpp"
#include "datapath/stats.hpp"
#include "datapath/tx/drop_history.hpp"
#include "datapath/workers/flow_sampler.hpp"
#include "datapath/workers/shared_area.hpp"
#include "offload/offloader.hpp"

namespace idslb {

class Core;
class FlowStateMachine;
class Receiver;
class VerdictFeed;

// The packet path as the control thread sees it. Each call returns once every core has done it.
class Datapath : Pinned {
public:
    using Pools = std::map<int, std::unique_ptr<Pool>>;  // by NUMA node
    using Ports = std::vector<std::unique_ptr<Port>>;

    // Reserves all memory, starts the ports and launches the threads. They take no packets yet.
    // It fills `pools`, which must outlive the ports: those hold mbufs until they close.
    Datapath(const Settings& settings, const CorePlan& plan, const QueueMap& queue_map, Pools& pools,
             const Ports& ports, Snapshot first, const std::string& notes_folder);
    ~Datapath();

    void accept_packets(bool accepting);
    void pause_ports(bool paused);  // for a moment, whether or not packets are accepted
    void halt();                    // ends the threads; nothing else may be called afterwards

    const Snapshot& snapshot() const { return *snapshot_; }
    void publish(Snapshot snapshot);  // only for the daemon's Publisher

    // A slot's life: prepare, open, perhaps leave, and reclaim once its process has exited.
    void prepare_slot(uint8_t slot);
    void reset_counts(const std::vector<uint8_t>& slots);
    void open_slot(uint8_t slot, uint16_t generation);
    void leave_slot(uint8_t slot);
    void drain_slots(const std::vector<uint8_t>& slots);
    void cut_off_slots(const std::vector<uint8_t>& slots);
    void reclaim_slots(const std::vector<uint8_t>& slots);
    void probe_slots(const std::vector<uint8_t>& slots);

    // Shares the pool's budget of packets in flight out among so many slots.
    void share_budget(size_t slots_taken);

    Copies& copies() const { return *copies_; }
    void follow_copies();  // after they have changed
    // Frames that the kernel forwarded, uninspected, before the packet path took over.
    void count_early_frames(uint8_t port, uint64_t packets, uint64_t bytes);
    Offloader* offloader() const { return offloader_.get(); }  // null without hardware offload
    Stats read();

    std::vector<DropHistory::Entry> drops();
    FlowNews::Batch take_news();
    // One for each RX core, or none if nothing is inline. They are read with no call to the cores.
    std::vector<VerdictFeed*> verdict_feeds() const;
    void forget_counts(RuleId rule);

    // Each RX core traces up to `limit` packets.
    void start_trace(const Filter& filter, size_t limit);
    struct TraceProgress {
        size_t packets = 0;
        size_t in_flight = 0;
    };
    TraceProgress trace_progress();
    std::vector<TracedPacket> stop_trace();

    // Adds samples of what these slots were given since the last call, if that asked for them too.
    void sample_flows(const std::vector<uint8_t>& slots, std::vector<FlowSample>& samples);

    // For FlowScanner. The table may be read while its core goes on.
    struct FlowsView {
        const FlowTable* table;
        FlowId end;
        uint16_t clock;
        std::array<uint16_t, 256> generations;  // by slot
    };
    FlowsView view_flows(unsigned core);
    // Runs on that core's thread: keep it short.
    void change_flows(unsigned core, const std::function<void(FlowStateMachine&)>& change);

    const QueueMap& queue_map() const { return queue_map_; }
    const SharedArea& shared() const { return *shared_; }
    const Pools& pools() const { return pools_; }
    uint64_t heap_reserve() const { return heap_reserve_; }
    unsigned rx_count() const { return shared_->shape().cores; }

private:
    void on_each_core(const std::function<void(Core&)>& call);
    void on_each_receiver(const std::function<void(Receiver&)>& call);
    void on_receiver(unsigned index, const std::function<void(Receiver&)>& call);
    void follow_groups();
    void apply_quotas();
    std::vector<PortSetup> port_setups(const CorePlan& plan, const std::vector<SizedPool>& long_pools,
                                       bool offloads) const;

    Pools& pools_;
    std::deque<Pool> long_pools_;  // only kernel ports use them, and those keep no mbuf
    const Ports& ports_;
    const QueueMap& queue_map_;
    uint64_t heap_reserve_ = 0;
    std::unique_ptr<SharedArea> shared_;
    std::unique_ptr<Quotas> quotas_;
    std::unique_ptr<const Snapshot> snapshot_;
    std::optional<Filter> trace_filter_;
    std::unique_ptr<Copies> copies_;
    std::vector<FlowNews::Batch> spare_news_;               // by RX core
    std::map<uint8_t, std::vector<FlowSampler>> samplers_;  // by slot and RX core
    std::deque<OffloadRings> offload_rings_;
    std::vector<std::unique_ptr<Core>> cores_;
    std::unique_ptr<Offloader> offloader_;
};

}  // namespace idslb
