#include "daemon/workers/slot_table.hpp"

#include <numeric>

namespace idslb {

Seating::Seating(Datapath& datapath, unsigned instances, unsigned threads)
    : datapath_(datapath),
      threads_(threads),
      first_workers_(instances * threads),
      homes_(instances, Seats(threads)),
      free_(datapath.shared().shape().seats - first_workers_) {
    for (unsigned instance = 0; instance < instances; ++instance)
        std::iota(homes_[instance].begin(), homes_[instance].end(), instance * threads);
    std::iota(free_.begin(), free_.end(), first_workers_);
    for (unsigned seat = 0; seat < first_workers_; ++seat) last_instances_[seat] = seat / threads;
}

Seating::Seats Seating::take_spare() {
    Seats seats(free_.begin(), free_.begin() + threads_);
    free_.erase(free_.begin(), free_.begin() + threads_);
    datapath_.reset_counts(seats);
    datapath_.share_budget(datapath_.shared().shape().seats - free_.size());
    return seats;
}

void Seating::give_back(const Seats& seats) {
    free_.insert(free_.end(), seats.begin(), seats.end());
    datapath_.share_budget(datapath_.shared().shape().seats - free_.size());
}

void Seating::move_home(unsigned instance, Seats seats) {
    homes_[instance] = std::move(seats);
    publish();
}

void Seating::resize(unsigned instances) {
    while (homes_.size() < instances) homes_.push_back(take_spare());
    homes_.resize(instances);
    publish();
}

// A worker that was added later shares the CPUs, and so the links, of an original one.
void Seating::publish() {
    Snapshot snapshot = datapath_.snapshot();
    snapshot.seats.clear();
    for (const Seats& home : homes_) snapshot.seats.insert(snapshot.seats.end(), home.begin(), home.end());
    for (size_t worker = 0; worker < snapshot.seats.size(); ++worker)
        last_instances_[snapshot.seats[worker]] = static_cast<unsigned>(worker / threads_);
    for (size_t link = 0; link < snapshot.buckets.size(); ++link) {
        std::vector<uint8_t> all(snapshot.seats.size());
        std::iota(all.begin(), all.end(), 0);
        std::vector<uint8_t> near = all;
        std::erase_if(near, [&](uint8_t worker) {
            return std::ranges::count(datapath_.wiring().link_workers[link], worker % first_workers_) == 0;
        });
        snapshot.buckets[link] = std::make_shared<BucketTable>(near.empty() ? all : near);
    }
    datapath_.publish(std::move(snapshot));
}

}  // namespace idslb
