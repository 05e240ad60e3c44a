#include "datapath/datapath.hpp"

#include <algorithm>
#include <numeric>

#include "datapath/core.hpp"
#include "dpdk/hugepages.hpp"
#include "dpdk/port_factory.hpp"
#include "offload/start.hpp"

namespace idslb {
namespace {

Core::Idling idling_of(const ThreadPlan& thread, const Settings& settings, const CorePlan& plan,
                       const QueueMap& queue_map) {
    if (settings.cores.busy_poll && thread.has_cpu_to_itself) return Core::Idling::polls;
    // A paced port gathers no batch while its core sleeps.
    if (plan.has_worker_on(thread.cpu) && !queue_map.is_paced) return Core::Idling::sleeps;
    return Core::Idling::backs_off;
}

template <typename Array>
void add_each(Array& total, const Array& part) {
    for (size_t i = 0; i < total.size(); ++i) total[i] += part[i];
}

void take_stats(Core& core, Stats& stats) {
    stats.counters = core.counters();
    stats.in_flight = core.in_flight();
    stats.core_loads.front() = core.load();
    if (core.receiver() == nullptr) return;
    const FlowStateMachine& flows = core.receiver()->flows();
    stats.flows = flows.table().stats();
    stats.rules = flows.rule_counts();
    stats.counters.events[static_cast<size_t>(Event::matches_given_up)] = flows.matches_given_up();
    stats.counters.events[static_cast<size_t>(Event::unenforced)] = flows.unenforced_packets();
    std::ranges::transform(core.receiver()->channels(), stats.slots.begin(), SlotStats::of);
}

void add_stats(Stats& total, const Stats& part) {
    add_each(total.counters.dispositions, part.counters.dispositions);
    add_each(total.counters.received, part.counters.received);
    add_each(total.counters.transmitted, part.counters.transmitted);
    add_each(total.counters.disposition_bytes, part.counters.disposition_bytes);
    add_each(total.counters.received_bytes, part.counters.received_bytes);
    add_each(total.counters.transmitted_bytes, part.counters.transmitted_bytes);
    add_each(total.counters.events, part.counters.events);
    add_each(total.counters.defects, part.counters.defects);
    add_each(total.counters.wrapped, part.counters.wrapped);
    add_each(total.counters.verdict_times.counts, part.counters.verdict_times.counts);
    add_each(total.flows.by_state, part.flows.by_state);
    total.core_loads.push_back(part.core_loads.front());
    total.counters.put_in_rings += part.counters.put_in_rings;
    total.counters.taken_from_rings += part.counters.taken_from_rings;
    total.in_flight += part.in_flight;
    total.flows.half_open += part.flows.half_open;
    total.flows.created += part.flows.created;
    total.flows.offloaded += part.flows.offloaded;
    total.flows.half_open_evicted += part.flows.half_open_evicted;
    add_each(total.slots, part.slots);
    add_each(total.rules, part.rules);
}

}  // namespace

Datapath::Datapath(const Settings& settings, const CorePlan& plan, const QueueMap& queue_map, Pools& pools,
                   const Ports& ports, Snapshot first, const std::string& notes_folder)
    : pools_(pools),
      ports_(ports),
      queue_map_(queue_map),
      snapshot_(std::make_unique<Snapshot>(std::move(first))) {
    const MemoryPlan memory(settings, plan, queue_map_, FlowTable::bytes_for);
    require_hugepages(memory.bytes(), free_heap_bytes());
    heap_reserve_ = memory.heap_reserve;
    if (!queue_map.is_paced) memory.report();
    shared_ = std::make_unique<SharedArea>(memory.channels, settings.ports);
    quotas_ = std::make_unique<Quotas>(memory.channels);
    quotas_->set_slots_taken(snapshot_->slots.size());
    for (const auto& [node, pool] : memory.pools) {
        pools_[node] = std::make_unique<Pool>("packets-" + std::to_string(node), pool.size, pool.cache,
                                              pool.max_frame, node);
    }
    std::vector<SizedPool> long_pools;
    for (const auto [size, max_frame] : memory.long_pools) {
        long_pools_.emplace_back("up-to-" + std::to_string(max_frame), size, 0, max_frame,
                                 plan.threads.front().node);
        long_pools.push_back({long_pools_.back().get(), max_frame});
    }
    uint16_t mtu = 0;
    for (const auto& port : ports_) mtu = std::max({mtu, port->traits().mtu, port->traits().oversize_mtu});
    copies_ = std::make_unique<Copies>(settings, rx_count(), mtu, queue_map.is_paced, notes_folder);
    const bool offloads = settings.bypass.hardware != Hardware::off;
    for (const ThreadPlan& thread : plan.threads) {
        const Receiver::Parts parts{static_cast<uint8_t>(cores_.size()),
                                    thread.node,
                                    settings,
                                    queue_map_,
                                    *shared_,
                                    *snapshot_,
                                    memory.flows_per_core,
                                    offloads && thread.receives ? &offload_rings_.emplace_back() : nullptr,
                                    *copies_};
        cores_.push_back(std::make_unique<Core>(thread, parts, idling_of(thread, settings, plan, queue_map)));
    }
    start_ports(ports_, port_setups(plan, long_pools, offloads),
                settings.bypass.hardware == Hardware::required);
    if (offloads) offloader_ = start_offloader(settings, ports_, offload_rings_);

    for (const auto& core : cores_) core->launch();
    follow_groups();
}

Datapath::~Datapath() {
    offloader_.reset();
    halt();
    for (const auto& port : ports_) port->unbind_hairpin();
}

std::vector<PortSetup> Datapath::port_setups(const CorePlan& plan, const std::vector<SizedPool>& long_pools,
                                             bool offloads) const {
    std::vector<PortSetup> setups;
    setups.reserve(ports_.size());
    for (const QueuePlan::PortPlan& port : queue_map_.ports) {
        setups.push_back({.pool = pools_.at(MemoryPlan::node_of(port.traits, plan))->get(),
                          .rx_queues = static_cast<uint16_t>(port.pollers.size()),
                          .tx_queues = static_cast<uint16_t>(port.senders.size()),
                          .ownership = &queue_map_.owners[port.link],
                          .timestamps = port.timestamps,
                          .lowers_link_at_end = port.peer.has_value(),
                          .hairpin_to = offloads ? port.peer : std::nullopt});
        // A NIC must not be given a frame that is past its MTU.
        const PortTraits& sender = port.peer ? queue_map_.ports[*port.peer].traits : port.traits;
        if (sender.long_frames != PortTraits::LongFrames::never) setups.back().long_pools = long_pools;
    }
    return setups;
}

void Datapath::halt() {
    for (const auto& core : cores_) core->halt();
}

void Datapath::on_each_core(const std::function<void(Core&)>& call) {
    for (const auto& core : cores_) core->start_call(call);
    for (const auto& core : cores_) core->await_call();
}

void Datapath::on_each_receiver(const std::function<void(Receiver&)>& call) {
    on_each_core([&call](Core& core) {
        if (core.receiver() != nullptr) call(*core.receiver());
    });
}

void Datapath::on_receiver(unsigned index, const std::function<void(Receiver&)>& call) {
    const Core::Call wrapped = [&call](Core& core) { call(*core.receiver()); };
    cores_[index]->start_call(wrapped);
    cores_[index]->await_call();
}

void Datapath::accept_packets(bool accepting) {
    on_each_receiver([accepting](Receiver& receiver) { receiver.accept_packets(accepting); });
}

void Datapath::pause_ports(bool paused) {
    on_each_receiver([paused](Receiver& receiver) { receiver.pause_ports(paused); });
}

void Datapath::publish(Snapshot snapshot) {
    auto next = std::make_unique<const Snapshot>(std::move(snapshot));
    // Workers come first, so that none drops a flow again once it has been freed.
    share_allowances(next->rules.allowances, shared_->allowances());
    on_each_receiver([&next](Receiver& receiver) { receiver.adopt(*next); });
    const bool moves_workers = next->groups != snapshot_->groups || next->slots != snapshot_->slots;
    snapshot_ = std::move(next);
    if (moves_workers) follow_groups();
}

void Datapath::follow_groups() {
    for (size_t worker = 0; worker < snapshot_->slots.size(); ++worker) {
        std::set<uint8_t> cores;
        for (const auto& groups : snapshot_->groups) {
            for (const uint8_t core : groups->cores_of(static_cast<uint8_t>(worker))) cores.insert(core);
        }
        quotas_->set_cores(snapshot_->slots[worker], cores);
    }
    apply_quotas();
}

void Datapath::apply_quotas() {
    for (unsigned core = 0; core < rx_count(); ++core) {
        const std::vector<uint32_t> quotas = quotas_->of_core(static_cast<uint8_t>(core));
        on_receiver(core, [&quotas](Receiver& receiver) {
            for (size_t slot = 0; slot < quotas.size(); ++slot)
                receiver.channels()[slot].set_quota(quotas[slot]);
        });
    }
}

// Its worker learns the mode now, and keeps it.
void Datapath::prepare_slot(uint8_t slot) {
    shared_->reset(slot);
    on_each_receiver([&](Receiver& receiver) { receiver.channels()[slot].is_ips = snapshot_->ips(); });
}

void Datapath::open_slot(uint8_t slot, uint16_t generation) {
    on_each_receiver([=](Receiver& receiver) { receiver.channels()[slot].open(generation); });
}

void Datapath::leave_slot(uint8_t slot) {
    on_each_receiver([slot](Receiver& receiver) {
        Channel& channel = receiver.channels()[slot];
        if (channel.state() != Channel::State::cut_off) channel.set_state(Channel::State::leaving);
    });
}

void Datapath::reset_counts(const std::vector<uint8_t>& slots) {
    on_each_receiver([&slots](Receiver& receiver) {
        for (const uint8_t slot : slots) receiver.channels()[slot].reset_counts();
    });
}

void Datapath::drain_slots(const std::vector<uint8_t>& slots) {
    on_each_receiver([&slots](Receiver& receiver) {
        for (const uint8_t slot : slots) receiver.channels()[slot].draining = true;
    });
}

void Datapath::share_budget(size_t slots_taken) {
    quotas_->set_slots_taken(slots_taken);
    apply_quotas();
}

void Datapath::cut_off_slots(const std::vector<uint8_t>& slots) {
    on_each_receiver([&slots](Receiver& receiver) {
        for (const uint8_t slot : slots)
            receiver.verdict_handler().give_up(receiver.channels()[slot], Channel::State::cut_off);
    });
}

void Datapath::reclaim_slots(const std::vector<uint8_t>& slots) {
    on_each_receiver([&slots](Receiver& receiver) {
        for (const uint8_t slot : slots) receiver.verdict_handler().reclaim(receiver.channels()[slot]);
    });
}

void Datapath::probe_slots(const std::vector<uint8_t>& slots) {
    on_receiver(0, [&slots](Receiver& receiver) {
        for (const uint8_t slot : slots) receiver.probe(slot);
    });
}

void Datapath::follow_copies() {
    on_each_receiver([](Receiver& receiver) { receiver.follow_copies(); });
}

void Datapath::count_early_frames(uint8_t port, uint64_t packets, uint64_t bytes) {
    const Core::Call count = [&](Core& core) {
        const uint8_t peer = queue_map_.ports[port].peer.value_or(port);
        Counters& counters = core.counters();
        counters.received[port] += packets;
        counters.received_bytes[port] += bytes;
        counters.transmitted[peer] += packets;
        counters.transmitted_bytes[peer] += bytes;
        counters.count(Disposition(Outcome::missed, Cause::worker_down), bytes, packets);
    };
    cores_.front()->start_call(count);
    cores_.front()->await_call();
}

std::vector<DropHistory::Entry> Datapath::drops() {
    std::vector<DropHistory::Entry> drops(rx_count() * DropHistory::capacity);
    on_each_core([&drops](Core& core) {
        if (core.receiver() != nullptr)
            std::ranges::copy(core.receiver()->drops().entries(),
                              &drops[core.index() * DropHistory::capacity]);
    });
    return drops;
}

FlowNews::Batch Datapath::take_news() {
    spare_news_.resize(rx_count());
    for (FlowNews::Batch& spare : spare_news_) spare.items.reserve(FlowNews::capacity);
    on_each_core([this](Core& core) {
        if (core.receiver() != nullptr) core.receiver()->news().exchange(spare_news_[core.index()]);
    });
    FlowNews::Batch all;
    for (FlowNews::Batch& taken : spare_news_) {
        all.items.insert(all.items.end(), taken.items.begin(), taken.items.end());
        all.left_out += std::exchange(taken.left_out, 0);
        taken.items.clear();
    }
    return all;
}

std::vector<VerdictFeed*> Datapath::verdict_feeds() const {
    std::vector<VerdictFeed*> feeds;
    for (const auto& core : cores_) {
        if (core->receiver() == nullptr) continue;
        if (VerdictFeed* feed = core->receiver()->verdict_feed()) feeds.push_back(feed);
    }
    return feeds;
}

void Datapath::forget_counts(RuleId rule) {
    on_each_receiver([rule](Receiver& receiver) { receiver.flows().forget_counts(rule); });
}

void Datapath::start_trace(const Filter& filter, size_t limit) {
    trace_filter_ = filter;
    for (unsigned core = 0; core < rx_count(); ++core) {
        std::vector<TracedPacket> room;
        room.reserve(limit);
        on_receiver(core, [&](Receiver& receiver) { receiver.tracer().start(*trace_filter_, room); });
    }
}

Datapath::TraceProgress Datapath::trace_progress() {
    TraceProgress progress;
    for (unsigned core = 0; core < rx_count(); ++core) {
        on_receiver(core, [&progress](Receiver& receiver) {
            progress.packets += receiver.tracer().packets().size();
            for (const TracedPacket& packet : receiver.tracer().packets())
                progress.in_flight += packet.in_flight != nullptr ? 1 : 0;
        });
    }
    return progress;
}

std::vector<TracedPacket> Datapath::stop_trace() {
    std::vector<TracedPacket> all;
    for (unsigned core = 0; core < rx_count(); ++core) {
        std::vector<TracedPacket> found;
        on_receiver(core, [&found](Receiver& receiver) { receiver.tracer().stop(found); });
        all.insert(all.end(), found.begin(), found.end());
    }
    std::ranges::stable_sort(all, {}, &TracedPacket::time);
    return all;
}

void Datapath::sample_flows(const std::vector<uint8_t>& slots, std::vector<FlowSample>& samples) {
    std::erase_if(samplers_,
                  [&slots](const auto& each) { return std::ranges::count(slots, each.first) == 0; });
    for (const uint8_t slot : slots) samplers_[slot].resize(rx_count());
    on_each_core([this](Core& core) {
        Receiver* receiver = core.receiver();
        if (receiver == nullptr) return;
        for (auto& [slot, by_core] : samplers_)
            by_core[core.index()].look(receiver->channels()[slot], receiver->flows().table());
    });
    for (const auto& [slot, by_core] : samplers_) {
        for (size_t core = 0; core < by_core.size(); ++core)
            by_core[core].add_samples(samples, static_cast<uint8_t>(core), slot);
    }
}

Datapath::FlowsView Datapath::view_flows(unsigned core) {
    FlowsView view{};
    on_receiver(core, [&view](Receiver& receiver) {
        const FlowTable& table = receiver.flows().table();
        view = {&table, table.end(), receiver.flows().clock(), {}};
        std::ranges::transform(receiver.channels(), view.generations.begin(), &Channel::generation);
    });
    return view;
}

void Datapath::change_flows(unsigned core, const std::function<void(FlowStateMachine&)>& change) {
    on_receiver(core, [&change](Receiver& receiver) { change(receiver.flows()); });
}

Stats Datapath::read() {
    Stats total;
    total.slots.resize(shared_->shape().slots);
    std::vector<Stats> parts(cores_.size(), total);
    for (Stats& part : parts) part.core_loads.resize(1);
    on_each_core([&parts](Core& core) { take_stats(core, parts[core.index()]); });
    for (const Stats& part : parts) add_stats(total, part);
    for (const idslb_load& load : shared_->loads()) total.slot_loads.push_back(idslb_read_load(&load));

    // The cores are read microseconds apart. One may have taken from a ring what another received
    // only after its own reading.
    const Counters& counters = total.counters;
    total.received = std::accumulate(counters.received.begin(), counters.received.end(), uint64_t{0});
    if (counters.put_in_rings >= counters.taken_from_rings) {
        total.in_flight += counters.put_in_rings - counters.taken_from_rings;
    } else {
        total.received += counters.taken_from_rings - counters.put_in_rings;
    }
    return total;
}

}  // namespace idslb
