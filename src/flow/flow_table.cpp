#include "flow/flow_table.hpp"

#include <atomic>

namespace idslb {
namespace {

template <typename Item>
std::span<Item> array_at(void* start, size_t count) {
    return {static_cast<Item*>(start), count};
}

}  // namespace

size_t FlowTable::bytes_for(uint32_t capacity) {
    return size_t{capacity} * (sizeof(Flow) + sizeof(FlowExtra)) +
           FlowIndex::buckets_for(capacity) * sizeof(FlowIndex::Bucket);
}

FlowTable::FlowTable(std::span<std::byte> zeroed, uint32_t capacity, const KeyedHash& secret)
    : flows_(array_at<Flow>(zeroed.data(), capacity)),
      index_(array_at<FlowIndex::Bucket>(flows_.data() + capacity, FlowIndex::buckets_for(capacity))),
      extras_(
          array_at<FlowExtra>(zeroed.data() + bytes_for(capacity) - capacity * sizeof(FlowExtra), capacity)),
      secret_(secret),
      half_open_(capacity / 64 + 1),
      dropped_by_(new uint32_t[capacity]) {
    stats_.by_state[static_cast<size_t>(FlowState::unused)] = capacity;
}

FlowName FlowTable::name(FlowId id) const {
    FlowName name{flows_[id].key, {}};
    if (name.key.is_ipv6()) std::memcpy(&name.ipv6, &extras_[id].ipv6, sizeof name.ipv6);
    return name;
}

FlowId FlowTable::insert(uint64_t hash, const FlowKey& key, const Ipv6Pair& ipv6) {
    const bool full = first_free_ == no_flow && never_used_ == capacity();
    if ((full || stats_.half_open >= capacity() / 4) && !evict_half_open()) return no_flow;
    const FlowId id = first_free_ != no_flow ? first_free_ : never_used_;
    if (!index_.insert(hash, id)) return no_flow;
    if (id == first_free_) {
        first_free_ = static_cast<FlowId>(flows_[id].key.addresses);
    } else {
        ++never_used_;
    }
    flows_[id] = {};
    flows_[id].key = key;
    extras_[id] = {};
    if (key.is_ipv6()) std::memcpy(&extras_[id].ipv6, &ipv6, sizeof ipv6);
    set_state(id, FlowState::inspected, Cause::none);
    ++stats_.created;
    return id;
}

// The first to wait keeps the place, so that one tuple in many tunnels cannot fill a bucket.
void FlowTable::await_other_half(FlowId id) {
    const FlowName waiting = name(id);
    if (find_other_half(waiting.key, waiting.ipv6) == no_flow)
        index_.insert(hash_of(waiting.key.in_any_tunnel()), id);
}

void FlowTable::stop_awaiting(FlowId id) {
    if (flows_[id].key.depth() != 0) index_.erase(hash_of(flows_[id].key.in_any_tunnel()), id);
}

FlowId FlowTable::find_other_half(const FlowKey& key, const Ipv6Pair& ipv6) const {
    return index_.find(hash_of(key.in_any_tunnel()), [&](FlowId id) {
        const Flow& flow = flows_[id];
        return flow.key.in_any_tunnel() == key.in_any_tunnel() && !flow.connection.is_established() &&
               is(id, flow.key, ipv6);
    });
}

FlowRef FlowTable::target_of(FlowId alias) const {
    FlowName target = name(alias);
    target.key.context = extras_[alias].target_context;
    const uint64_t hash = hash_of(target.key);
    const FlowId id = find(hash, target.key, target.ipv6);
    return {id != no_flow && flows_[id].state != FlowState::alias && extras_[id].joined != 0 ? id : no_flow,
            hash};
}

void FlowTable::note_established(FlowId id) {
    stop_awaiting(id);
    classify(id);
}

void FlowTable::set_state(FlowId id, FlowState state, Cause cause) {
    Flow& flow = flows_[id];
    --stats_.by_state[static_cast<size_t>(flow.state)];
    ++stats_.by_state[static_cast<size_t>(state)];
    flow.state = state;
    flow.cause = cause;
    classify(id);
}

void FlowTable::set_offloaded(FlowId id, bool offloaded) {
    flows_[id].offloaded = offloaded;
    stats_.offloaded += offloaded ? 1 : -1ULL;
    classify(id);
}

void FlowTable::retire(FlowId id) {
    if (feed != nullptr && feed->has(id)) feed->tell(id, {.name = lasting_name(name(id))});
    const uint64_t hash = hash_of(flows_[id].key);
    index_.erase(hash, id);
    if (!flows_[id].connection.is_established()) stop_awaiting(id);
    set_state(id, FlowState::retired, Cause::none);
}

void FlowTable::release(FlowId id) {
    set_state(id, FlowState::unused, Cause::none);
    extras_[id].claim = 0;
    std::atomic_thread_fence(std::memory_order_release);  // a worker must see that before new counts
    flows_[id].key = {.addresses = first_free_, .service = 0, .context = 0};
    first_free_ = id;
}

// Blocked flows have an eighth of the table, where no flood of half-open flows can lift a block. Past
// that they are as easily evicted as half-open flows, or a flood of attacks would fill the table.
void FlowTable::classify(FlowId id) {
    const Flow& flow = flows_[id];
    const bool over_quota = stats_.by_state[static_cast<size_t>(FlowState::blocked)] > capacity() / 8;
    const bool half_open =
        is_live(flow) && !flow.offloaded &&
        (flow.state == FlowState::blocked ? over_quota : !flow.connection.is_established());
    uint64_t& word = half_open_[id / 64];
    const uint64_t bit = 1ULL << (id % 64);
    if (half_open == ((word & bit) != 0)) return;
    word ^= bit;
    stats_.half_open += half_open ? 1 : -1ULL;
}

// The newcomer takes the victim's place, behind the hand, so half-open flows leave roughly oldest first.
bool FlowTable::evict_half_open() {
    constexpr unsigned max_words = 256;
    for (unsigned tried = 0; tried < max_words && stats_.half_open != 0; ++tried) {
        if (eviction_hand_ >= never_used_) eviction_hand_ = 0;
        const uint64_t ahead = half_open_[eviction_hand_ / 64] >> (eviction_hand_ % 64);
        if (ahead == 0) {
            eviction_hand_ = (eviction_hand_ | 63) + 1;
            continue;
        }
        const FlowId victim = eviction_hand_ + static_cast<FlowId>(std::countr_zero(ahead));
        eviction_hand_ = victim + 1;
        retire(victim);
        release(victim);
        ++stats_.half_open_evicted;
        return true;
    }
    return false;
}

}  // namespace idslb
