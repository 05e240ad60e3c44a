// The order book's batches: the addresses of one `block --file`, as one order.

#include <fmt/core.h>

#include "base/error.hpp"
#include "rules/order_book.hpp"
#include "rules/prefix_list.hpp"

namespace idslb {
namespace {

std::vector<Prefix> without(const std::vector<Prefix>& prefixes, const std::vector<Prefix>& unwanted) {
    std::vector<Prefix> rest;
    std::ranges::set_difference(prefixes, unwanted, std::back_inserter(rest));
    return rest;
}

[[noreturn]] void refuse_large_batches() {
    throw InputError(
        fmt::format("the blocks from files can hold up to {} addresses and networks together. End some with "
                    "unblock --file, or put them in a rule's addresses_file and reload",
                    OrderBook::max_in_batches));
}

}  // namespace

void OrderBook::require_room_for_batch(const Order& batch) const {
    if (batch.addresses.empty()) throw InputError(batch.file + " holds no address");
    if (in_batches_ + batch.addresses.size() > max_in_batches) refuse_large_batches();
}

std::vector<Order> OrderBook::add_batch(Order batch) {
    sort_prefixes(batch.addresses);
    while (find(batch) != nullptr) ++batch.number;
    // A feed that is loaded again must not fill the book. An older batch that lasts longer keeps its word.
    std::map<uint64_t, std::vector<Prefix>> taken_over;
    size_t freed = 0;
    for (const Prefix& prefix : batch.addresses) {
        for (const auto& [same, serial] : orders_on(prefix)) {
            if (!batches_.contains(serial) || entries_.at(serial).until > batch.until) continue;
            taken_over[serial].push_back(prefix);
            ++freed;
        }
    }
    if (in_batches_ - freed + batch.addresses.size() > max_in_batches) refuse_large_batches();

    // The new batch is stored first, so that a crash in between unblocks nothing.
    std::vector<Order> changes{batch};
    for (const auto& [serial, prefixes] : taken_over)
        change_batch(serial, without(entries_.at(serial).addresses, prefixes), changes);
    add(std::move(batch));
    return changes;
}

OrderBook::Removal OrderBook::take_out_of_batches(std::vector<Prefix> addresses) {
    const PrefixCutter cutter(std::move(addresses));
    std::map<uint64_t, std::vector<Prefix>> rests;
    size_t room = max_in_batches;
    for (const uint64_t serial : batches_) {
        auto rest = cutter.rest_of(entries_.at(serial).addresses, room);
        if (!rest) refuse_large_batches();
        room -= rest->size();
        rests[serial] = *std::move(rest);
    }
    Removal removal;
    for (auto& [serial, rest] : rests)
        removal.count += change_batch(serial, std::move(rest), removal.changes);
    return removal;
}

OrderBook::Removal OrderBook::unblock_each(const std::vector<Prefix>& addresses) {
    Removal removal = take_out_of_batches(addresses);
    std::set<uint64_t> ended;
    for (const Prefix& prefix : addresses) {
        for (const auto& [same, serial] : orders_on(prefix)) {
            const Entry& entry = entries_.at(serial);
            if (entry.action == Action::block && entry.addresses.size() == 1) ended.insert(serial);
        }
    }
    for (const uint64_t serial : ended) {
        removal.changes.push_back(entries_.at(serial).ending());
        erase(serial);
    }
    removal.count += ended.size();
    return removal;
}

// Returns how many entries have left it.
size_t OrderBook::change_batch(uint64_t serial, std::vector<Prefix> addresses, std::vector<Order>& changes) {
    Entry& batch = entries_.at(serial);
    Order leaving = batch.ending();
    if (addresses.empty()) {
        const size_t all = batch.addresses.size();
        changes.push_back(leaving);
        erase(serial);
        return all;
    }
    leaving.addresses = without(batch.addresses, addresses);
    Order joining = batch.ending();
    joining.until = batch.until;
    joining.file = batch.file;
    joining.addresses = without(addresses, batch.addresses);

    in_batches_ = in_batches_ - batch.addresses.size() + addresses.size();
    batch.addresses = std::move(addresses);
    link(joining.addresses, serial);
    unlink(leaving.addresses, serial);
    const size_t left = leaving.addresses.size();
    if (!joining.addresses.empty()) changes.push_back(std::move(joining));
    if (left != 0) changes.push_back(std::move(leaving));
    return left;
}

}  // namespace idslb
