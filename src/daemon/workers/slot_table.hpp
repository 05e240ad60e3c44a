#pragma once

#include <deque>

#include "daemon/workers/worker_slots.hpp"

namespace idslb {

// Which slots are taken, and which of them get new flows. Each instance has one slot for each
// thread, and keeps them while its process is away.
class SlotTable {
public:
    SlotTable(WorkerSlots& path, unsigned instances, unsigned threads);

    unsigned instances() const { return static_cast<unsigned>(instance_slots_.size()); }
    const Slots& slots_of_instance(unsigned instance) const { return instance_slots_[instance]; }
    unsigned last_instance_in(uint8_t slot) const { return last_instances_[slot]; }
    unsigned spare_instances() const { return static_cast<unsigned>(free_.size() / threads_); }
    // Slots for one more instance stay spare, for restart-workers.
    bool has_room_for(unsigned wanted) const { return wanted < instances() + spare_instances(); }

    // How many slots are taken for an instance from now on. False if every instance could not have so many.
    bool set_threads(unsigned threads);
    Slots take_spare();  // needs spare_instances()
    void give_back(const Slots& slots);

    // After these the old slots are still taken.
    void move_instance(unsigned instance, Slots slots);
    void resize(unsigned instances);

private:
    void publish();

    WorkerSlots& path_;
    unsigned threads_;
    std::vector<Slots> instance_slots_;
    std::deque<uint8_t> free_;
    std::array<unsigned, 256> last_instances_{};
};

}  // namespace idslb
