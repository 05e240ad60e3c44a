#pragma once

#include <span>

#include "balance/bucket_table.hpp"
#include "balance/ownership.hpp"
#include "config/settings.hpp"
#include "packet/parsed_packet.hpp"

namespace idslb {

// Which of a link's workers gets a new flow. Each RX core has a group of its own, so that it fills few rings
// and each of them with long batches.
//
// The workers are dealt out to the cores in turn. Those that are left over are shared, each by a few
// neighbouring cores, so that every worker gets the same share of the flows.
class WorkerGroups {
public:
    // Under five-tuple there is one group, because an address pair has one core and may need every worker.
    WorkerGroups(std::vector<uint8_t> workers, const Ownership& owners, BalanceKey key);

    // The same link's, after its workers have changed.
    WorkerGroups with_workers(std::vector<uint8_t> workers) const {
        return {std::move(workers), owners_, key_};
    }

    bool are_several() const { return count_ > 1; }

    // `hash` is the packet's PlacementHash.
    uint8_t first_choice(const ParsedPacket& packet, uint64_t hash) const;
    uint8_t in_any_group(uint64_t hash) const { return workers_[all_.worker(hash)]; }

    // The RX cores that have this worker in their group.
    std::vector<uint8_t> cores_of(uint8_t worker) const;

private:
    size_t own() const { return workers_.size() / count_; }  // workers that a group has to itself
    size_t shared() const { return workers_.size() % count_; }
    // A group's flows are cut into as many equal parts as there are workers. The first shared() parts go
    // here.
    uint8_t shared_worker(size_t group, size_t part) const {
        return workers_[own() * count_ + (group * shared() + part) / count_];
    }

    std::vector<uint8_t> workers_;
    Ownership owners_;
    BalanceKey key_;
    size_t count_;
    BucketTable all_;    // gives an index in workers_
    BucketTable ranks_;  // gives one of a group's own
};

}  // namespace idslb
