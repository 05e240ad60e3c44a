#include "daemon/order_store.hpp"

#include <unistd.h>

#include <utility>

namespace idslb {

OrderStore::OrderStore(EventLoop& loop, const OrderBook& book, std::string path, const StoredOrders& found)
    : book_(book),
      path_(std::move(path)),
      lines_(found.lines),
      can_append_(found.can_append),
      is_due_(!found.damage.empty()),
      disk_(loop),
      retrying_(loop.every(second, [this] { write(); })) {}

void OrderStore::note(Order change) {
    changes_.push_back(std::move(change));
    is_due_ = true;
    write();
}

void OrderStore::move_to(const std::string& path) {
    if (path == path_) return;
    const std::string left = std::exchange(path_, path);
    if (earlier_path_.empty()) earlier_path_ = left;
    if (earlier_path_ == path) earlier_path_.clear();
    can_append_ = false;
    is_due_ = lines_ != 0 || !book_.entries().empty();
    write();
}

void OrderStore::when_settled(std::function<void()> done) {
    if (!is_writing_) return done();
    (is_due_ ? waiting_ : being_served_).push_back(std::move(done));
}

void OrderStore::write() {
    if (is_writing_ || !is_due_) return;
    // Ended orders are weeded out once they are most of the file.
    const bool whole = !can_append_ || lines_ > 2 * book_.entries().size() + 1000;
    const auto orders = std::make_shared<std::vector<Order>>(std::exchange(changes_, {}));
    if (whole) {
        orders->clear();
        for (const auto& [serial, entry] : book_.entries())
            orders->push_back(static_cast<const Order&>(entry));
    }
    lines_ = (whole ? 1 : lines_) + orders->size();
    being_served_.splice(being_served_.end(), waiting_);
    is_due_ = false;
    is_writing_ = can_append_ = true;
    disk_.run(
        [orders, whole, path = path_, earlier = earlier_path_] {
            whole ? replace_order_file(path, *orders) : append_to_order_file(path, *orders);
            if (!earlier.empty()) unlink(earlier.c_str());
        },
        [this, whole, earlier = earlier_path_] {
            if (earlier_path_ == earlier) earlier_path_.clear();
            conclude("", whole);
        },
        [this, whole](const std::exception& error) { conclude(error.what(), whole); });
}

void OrderStore::conclude(const std::string& error, bool was_whole) {
    is_writing_ = false;
    if (!error.empty()) {
        can_append_ = false;
        is_due_ = true;
        if (!was_whole) return write();
        being_served_.splice(being_served_.end(), waiting_);
    }
    problem_ = error.empty() ? "" : "a restart would lose the latest changes to orders: " + error;
    for (const auto& done : std::exchange(being_served_, {})) done();
    if (error.empty()) write();
}

}  // namespace idslb
