#include "balance/worker_groups.hpp"

#include <algorithm>

namespace idslb {

WorkerGroups::WorkerGroups(std::vector<uint8_t> workers, const Ownership& owners, BalanceKey key)
    : workers_(std::move(workers)),
      owners_(owners),
      key_(key),
      count_(key == BalanceKey::five_tuple ? 1 : owners.cores().size()),
      all_(numbers_below(workers_.size())),
      ranks_(numbers_below(own())) {}

uint8_t WorkerGroups::first_choice(const ParsedPacket& packet, uint64_t hash) const {
    if (!are_several()) return in_any_group(hash);
    // A frame without IP has no owner.
    if (packet.has(ParsedPacket::not_ip)) return in_any_group(hash);
    const size_t group = owners_.queue_of_table_entry(owners_.hash(packet.address_fold));
    // The table goes by the low bits of the hash, so this takes the high ones.
    const size_t part = (hash >> 32) * workers_.size() >> 32;
    if (part < shared()) return shared_worker(group, part);
    return workers_[ranks_.worker(hash) * count_ + group];
}

std::vector<uint8_t> WorkerGroups::cores_of(uint8_t worker) const {
    const auto index = static_cast<size_t>(std::ranges::find(workers_, worker) - workers_.begin());
    if (index == workers_.size()) return {};
    if (!are_several()) return owners_.cores();
    if (index < own() * count_) return {owners_.cores()[index % count_]};
    std::vector<uint8_t> cores;
    for (size_t group = 0; group < count_; ++group) {
        // A group has fewer parts than make up one shared worker, so they go to two at most.
        if (shared_worker(group, 0) == worker || shared_worker(group, shared() - 1) == worker)
            cores.push_back(owners_.cores()[group]);
    }
    return cores;
}

}  // namespace idslb
