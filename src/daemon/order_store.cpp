#include "daemon/order_store.hpp"

#include <unistd.h>

#include <filesystem>
#include <utility>

#include "base/log.hpp"

namespace idslb {
namespace {

// A full disk has no room for a second file, but the first is sound and has its reserve.
void try_to_weed(const std::string& path, const std::vector<Order>& orders) {
    try {
        replace_order_file(path, orders);
    } catch (const std::exception& error) {
        log::write(log::Level::debug, error.what());
    }
}

}  // namespace

OrderStore::OrderStore(EventLoop& loop, const OrderBook& book, std::string path, const StoredOrders& found)
    : book_(book),
      path_(std::move(path)),
      weight_(found.weight),
      format_(found.format),
      can_append_(found.can_append),
      is_due_(!found.damage.empty()),
      disk_(loop),
      retrying_(loop.every(second, [this] { tick(); })) {}

void OrderStore::note(std::vector<Order> changes) {
    if (changes.empty()) return;
    std::ranges::move(changes, std::back_inserter(changes_));
    is_due_ = true;
    write();
}

void OrderStore::move_to(const std::string& path) {
    if (path == path_) return;
    const std::string left = std::exchange(path_, path);
    if (earlier_path_.empty()) earlier_path_ = left;
    if (earlier_path_ == path) earlier_path_.clear();
    can_append_ = false;
    is_due_ = weight_ != 0 || !book_.entries().empty();
    write();
}

void OrderStore::when_settled(std::function<void()> done) {
    if (!is_writing_) return done();
    (is_due_ ? waiting_ : being_served_).push_back(std::move(done));
}

void OrderStore::when_settled_or_soon(std::function<void(bool)> done) {
    const auto once = [waiting = std::make_shared<decltype(done)>(std::move(done))](bool is_settled) {
        if (const auto call = std::exchange(*waiting, {})) call(is_settled);
    };
    impatient_.emplace_back(monotonic_time() + second, once);
    when_settled([once] { once(true); });
}

void OrderStore::tick() {
    for (; !impatient_.empty() && impatient_.front().first <= monotonic_time(); impatient_.pop_front())
        impatient_.front().second(false);
    write();
}

void OrderStore::write() {
    if (is_writing_ || !is_due_) return;
    // A file of an earlier format stays as it is for as long as it can, because a full disk has no room for a
    // new one.
    const auto fits = [this](const Order& change) { return format_needed_for(change) <= format_; };
    const bool whole = !can_append_ || !std::ranges::all_of(changes_, fits);
    if (whole) format_ = order_format;
    for (const Order& change : changes_) weight_ += change.weight();
    // Ended orders are weeded out once they are most of the file.
    const bool weeds = !whole && weight_ > 2 * book_.weight() + 1000;
    const auto all = std::make_shared<std::vector<Order>>();
    if (whole || weeds) {
        for (const auto& [serial, entry] : book_.entries()) all->push_back(static_cast<const Order&>(entry));
    }
    if (whole || weeds) weight_ = book_.weight();
    being_served_.splice(being_served_.end(), waiting_);
    is_due_ = false;
    is_writing_ = can_append_ = true;
    disk_.run(
        [changes = std::exchange(changes_, {}), all, whole, weeds, path = path_, earlier = earlier_path_] {
            whole ? replace_order_file(path, *all) : append_to_order_file(path, changes);
            if (weeds) try_to_weed(path, *all);
            std::error_code absent;  // two paths may name one file
            if (!earlier.empty() && !std::filesystem::equivalent(earlier, path, absent))
                unlink(earlier.c_str());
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
