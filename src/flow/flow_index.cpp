#include "flow/flow_index.hpp"

namespace idslb {

bool FlowIndex::insert(uint64_t hash, FlowId id) {
    size_t at = home(hash);
    for (unsigned probe = 0; probe < max_probe; ++probe, at = next(at)) {
        Bucket& bucket = buckets_[at];
        const unsigned empty = bucket.matches(0);
        if (empty == 0) continue;
        bucket.tags[Bucket::first(empty)] = tag(hash);
        bucket.ids[Bucket::first(empty)] = id;
        for (size_t passed = home(hash); passed != at; passed = next(passed)) ++buckets_[passed].spilled;
        return true;
    }
    return false;
}

void FlowIndex::erase(uint64_t hash, FlowId id) {
    size_t at = home(hash);
    for (unsigned probe = 0; probe < max_probe; ++probe, at = next(at)) {
        Bucket& bucket = buckets_[at];
        for (unsigned matches = bucket.matches(tag(hash)); matches != 0; matches &= matches - 1) {
            if (bucket.ids[Bucket::first(matches)] != id) continue;
            bucket.tags[Bucket::first(matches)] = 0;
            for (size_t passed = home(hash); passed != at; passed = next(passed)) --buckets_[passed].spilled;
            return;
        }
    }
}

}  // namespace idslb
