#include "daemon/workers/slot_table.hpp"

#include <numeric>

namespace idslb {

SlotTable::SlotTable(WorkerSlots& path, unsigned instances, unsigned threads)
    : path_(path),
      threads_(threads),
      instance_slots_(instances, Slots(threads)),
      free_(path.count() - instances * threads) {
    const unsigned workers = instances * threads;
    for (unsigned instance = 0; instance < instances; ++instance)
        std::iota(instance_slots_[instance].begin(), instance_slots_[instance].end(), instance * threads);
    std::iota(free_.begin(), free_.end(), workers);
    for (unsigned slot = 0; slot < workers; ++slot) last_instances_[slot] = slot / threads;
}

// Instances are replaced one by one, and each needs its new slots while it still has the old.
bool SlotTable::set_threads(unsigned threads) {
    if (free_.size() < threads || (instance_slots_.size() + 1) * threads > path_.count()) return false;
    threads_ = threads;
    return true;
}

Slots SlotTable::take_spare() {
    Slots slots(free_.begin(), free_.begin() + threads_);
    free_.erase(free_.begin(), free_.begin() + threads_);
    path_.reset_counts(slots);
    path_.share_budget(path_.count() - free_.size());
    return slots;
}

void SlotTable::give_back(const Slots& slots) {
    free_.insert(free_.end(), slots.begin(), slots.end());
    path_.share_budget(path_.count() - free_.size());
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

void SlotTable::publish() {
    Slots current;
    for (unsigned instance = 0; instance < instance_slots_.size(); ++instance) {
        for (const uint8_t slot : instance_slots_[instance]) {
            current.push_back(slot);
            last_instances_[slot] = instance;
        }
    }
    path_.send_new_flows_to(current);
}

}  // namespace idslb
