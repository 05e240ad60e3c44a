#pragma once

#include <map>
#include <unordered_map>

#include "balance/placement.hpp"
#include "balance/worker_groups.hpp"
#include "cli/explain/dry_run.hpp"
#include "config/settings.hpp"
#include "packet/capture/reader.hpp"
#include "packet/duplicate_filter.hpp"
#include "packet/fragment_tracker.hpp"

namespace idslb {

struct Load {
    uint64_t packets = 0;
    uint64_t bytes = 0;

    Load& operator+=(const Load& other) { return *this = {packets + other.packets, bytes + other.bytes}; }
};

struct HashKey {
    size_t operator()(const FlowKey& key) const { return key.hash(secret); }
    KeyedHash secret{random_seed()};
};
template <typename Value>
using ByKey = std::unordered_map<FlowKey, Value, HashKey>;

// Puts a capture through the packet path's parser, fragment tracker and placement, and counts.
class CaptureAnalysis final : FragmentTracker::Listener {
public:
    static constexpr size_t max_flows = 5'000'000;

    struct SeenFlow {
        FlowName name;
        uint8_t worker;
        uint8_t initiator;
        std::array<Load, 2> sent{};  // by each end
        DryRun::Progress dry_run{};
        bool is_wrapper = false;  // it carries other flows, which are not unwrapped

        Load load() const { return Load(sent[0]) += sent[1]; }
        bool is_one_way() const { return sent[0].packets == 0 || sent[1].packets == 0; }
    };

    // `settings` has a seed.
    CaptureAnalysis(const Settings& settings, unsigned worker_count, DryRun& dry_run);
    void read(CaptureReader& capture);

    Load total;
    std::vector<Load> workers;
    std::vector<Load> workers_by_five_tuple;
    ByKey<SeenFlow> flows;
    std::map<std::string_view, uint64_t> layers;  // packets
    std::map<std::string_view, uint64_t> defects;
    uint64_t unmatched_fragments = 0;
    std::map<std::string_view, uint64_t> wrapped;  // in tunnels that are not to be unwrapped
    uint64_t wrapped_fragments = 0;
    Load duplicates;  // counted whether or not they are removed
    uint64_t untracked = 0;

private:
    struct Held {
        std::vector<uint8_t> frame;
        ParsedPacket parsed;
        uint32_t wire_length;
    };

    void count_layers(const ParsedPacket& parsed);
    void route(Bytes frame, const ParsedPacket& parsed, uint32_t wire_length);
    void route_released();
    void place(Bytes frame, const ParsedPacket& parsed, uint32_t wire_length);

    Bytes frame(uint32_t slot) override { return held_[slot].frame; }
    ParsedPacket& parsed(uint32_t slot) override { return held_[slot].parsed; }
    void release(uint32_t slot, bool matched) override;

    DryRun& dry_run_;
    const Parser& parser_;
    PlacementHash placement_;
    PlacementHash five_tuple_;
    WorkerGroups groups_;
    FragmentTracker tracker_;
    DuplicateFilter duplicate_filter_;
    bool removes_duplicates_;
    std::vector<Held> held_;
    std::vector<Held> released_;
    Nanoseconds now_ = 0;
};

}  // namespace idslb
