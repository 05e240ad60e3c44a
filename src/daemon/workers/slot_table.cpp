#include "daemon/workers/slot_table.hpp"

#include <numeric>

namespace idslb {

SlotTable::SlotTable(Datapath& datapath, unsigned instances, unsigned threads)
    : datapath_(datapath),
      threads_(threads),
      first_workers_(instances * threads),
      instance_slots_(instances, Slots(threads)),
      free_(datapath.shared().shape().slots - first_workers_) {
    for (unsigned instance = 0; instance < instances; ++instance)
        std::iota(instance_slots_[instance].begin(), instance_slots_[instance].end(), instance * threads);
    std::iota(free_.begin(), free_.end(), first_workers_);
    for (unsigned slot = 0; slot < first_workers_; ++slot) last_instances_[slot] = slot / threads;
}

// Instances are replaced one by one, and each needs its new slots while it still has the old.
bool SlotTable::set_threads(unsigned threads) {
    if (free_.size() < threads || (instance_slots_.size() + 1) * threads > datapath_.shared().shape().slots)
        return false;
    threads_ = threads;
    return true;
}

SlotTable::Slots SlotTable::take_spare() {
    Slots slots(free_.begin(), free_.begin() + threads_);
    free_.erase(free_.begin(), free_.begin() + threads_);
    datapath_.reset_counts(slots);
    datapath_.share_budget(datapath_.shared().shape().slots - free_.size());
    return slots;
}

void SlotTable::give_back(const Slots& slots) {
    free_.insert(free_.end(), slots.begin(), slots.end());
    datapath_.share_budget(datapath_.shared().shape().slots - free_.size());
}

void SlotTable::move_instance(unsigned instance, Slots slots) {
    instance_slots_[instance] = std::move(slots);
    publish();
}

void SlotTable::resize(unsigned instances) {
    while (instance_slots_.size() < instances) instance_slots_.push_back(take_spare());
    instance_slots_.resize(instances);
    publish();
}

// A worker that was added later shares the CPUs, and so the links, of an original one.
void SlotTable::publish() {
    Snapshot snapshot = datapath_.snapshot();
    snapshot.slots.clear();
    for (unsigned instance = 0; instance < instance_slots_.size(); ++instance) {
        for (const uint8_t slot : instance_slots_[instance]) {
            snapshot.slots.push_back(slot);
            last_instances_[slot] = instance;
        }
    }
    for (size_t link = 0; link < snapshot.groups.size(); ++link) {
        std::vector<uint8_t> all(snapshot.slots.size());
        std::iota(all.begin(), all.end(), 0);
        std::vector<uint8_t> near = all;
        std::erase_if(near, [&](uint8_t worker) {
            return std::ranges::count(datapath_.queue_map().link_workers[link], worker % first_workers_) == 0;
        });
        snapshot.groups[link] =
            std::make_shared<WorkerGroups>(snapshot.groups[link]->with_workers(near.empty() ? all : near));
    }
    datapath_.publish(std::move(snapshot));
}

}  // namespace idslb
