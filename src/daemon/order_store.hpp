#pragma once

#include <list>

#include "base/background.hpp"
#include "rules/order_book.hpp"

namespace idslb {

// Keeps the order file in step with the book. The disk is left to another thread, and is tried again until
// it works.
class OrderStore : Pinned {
public:
    OrderStore(EventLoop& loop, const OrderBook& book, std::string path, const StoredOrders& found);

    // After the book has changed. An order that has ended has an `until` of 0.
    void note(std::vector<Order> changes);
    void move_to(const std::string& path);
    // Calls back once all that was noted is on the disk, or has failed to get there.
    void when_settled(std::function<void()> done);
    // The same, but a stalled disk is given up on after a second or two.
    void when_settled_or_soon(std::function<void(bool is_settled)> done);
    // Why a restart would lose changes. Empty if it would not.
    const std::string& problem() const { return problem_; }

private:
    void write();
    void tick();
    void conclude(const std::string& error, bool was_whole);

    const OrderBook& book_;
    std::string path_;
    std::string earlier_path_;  // to delete once the orders are safe
    std::vector<Order> changes_;
    std::list<std::function<void()>> being_served_;  // by the write that is under way
    std::list<std::function<void()>> waiting_;       // for the next
    std::list<std::pair<Nanoseconds, std::function<void(bool)>>> impatient_;  // each with its deadline
    std::string problem_;
    size_t weight_;  // of the file
    unsigned format_;
    bool can_append_;
    bool is_due_;
    bool is_writing_ = false;
    Background disk_;
    EventLoop::Subscription retrying_;
};

}  // namespace idslb
