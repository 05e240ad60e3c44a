#pragma once

#include "datapath/datapath.hpp"

namespace idslb {

// Which seats are taken, and which of them get new flows. Each instance has a home of one seat for
// each thread, and keeps it while its process is away.
class Seating {
public:
    using Seats = std::vector<uint8_t>;

    Seating(Datapath& datapath, unsigned instances, unsigned threads);

    const Seats& home(unsigned instance) const { return homes_[instance]; }
    unsigned last_instance_in(uint8_t seat) const { return last_instances_[seat]; }
    unsigned spare_homes() const { return static_cast<unsigned>(free_.size() / threads_); }

    Seats take_spare();  // needs spare_homes()
    void give_back(const Seats& seats);

    // After these the old homes are still taken.
    void move_home(unsigned instance, Seats seats);
    void resize(unsigned instances);

private:
    void publish();

    Datapath& datapath_;
    unsigned threads_;
    unsigned first_workers_;
    std::vector<Seats> homes_;
    std::deque<uint8_t> free_;
    std::array<unsigned, 256> last_instances_{};
};

}  // namespace idslb
