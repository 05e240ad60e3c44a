#include "daemon/stats/lane_status.hpp"

#include <map>

#include "base/json.hpp"

namespace idslb {
namespace {

constexpr auto hold_names =
    std::to_array<std::string_view>({"", "output", "plugin", "engine", "protocol", "flow", "action", "parser",
                                     "event", "tag", "signature", "keyword", "hook"});
static_assert(hold_names.size() == IDSLB_HOLD_COUNT);
constexpr size_t max_signatures_shown = 16;

struct Held {
    uint32_t hold;
    uint32_t sid;  // 0 for what no signature that is shown accounts for
    uint64_t bytes;
};

uint64_t read_shared(const uint64_t& counter) {
    return __atomic_load_n(&counter, __ATOMIC_RELAXED);
}

std::vector<Held> heaviest_signatures(std::span<const idslb_lane_counters> lanes) {
    std::map<std::pair<uint32_t, uint32_t>, uint64_t> totals;
    for (const idslb_lane_counters& lane : lanes) {
        for (const idslb_held_signature signature : lane.signatures) {
            if (signature.sid != 0 && signature.hold < hold_names.size())
                totals[{signature.hold, signature.sid}] += signature.bytes;
        }
    }
    std::vector<Held> held;
    held.reserve(totals.size());
    for (const auto& [key, bytes] : totals) held.push_back({key.first, key.second, bytes});
    std::ranges::stable_sort(held, std::greater(), &Held::bytes);
    held.resize(std::min(held.size(), max_signatures_shown));
    return held;
}

}  // namespace

Json describe_fast_lane(std::optional<FastLane> setting, const LaneFacts& facts,
                        std::span<const idslb_lane_counters> lanes) {
    std::vector<Held> held = heaviest_signatures(lanes);
    idslb_lane_counters total{};
    for (const idslb_lane_counters& lane : lanes) {
        total.packets += read_shared(lane.packets);
        total.bytes += read_shared(lane.bytes);
        total.short_packets += read_shared(lane.short_packets);
        total.mismatches += read_shared(lane.mismatches);
        for (size_t hold = 0; hold < hold_names.size(); ++hold)
            total.held_bytes[hold] += read_shared(lane.held_bytes[hold]);
    }
    const uint64_t all_bytes =
        std::accumulate(std::begin(total.held_bytes), std::end(total.held_bytes), total.bytes);
    for (const Held& signature : held)
        total.held_bytes[signature.hold] -= std::min(total.held_bytes[signature.hold], signature.bytes);
    for (uint32_t hold = 1; hold < hold_names.size(); ++hold) {
        if (total.held_bytes[hold] != 0) held.push_back({hold, 0, total.held_bytes[hold]});
    }
    std::ranges::stable_sort(held, std::greater(), &Held::bytes);

    Json held_back = Json::array();
    for (const Held& each : held)
        held_back.push_back({{"reason", hold_names[each.hold]},
                             {"sid", each.sid != 0 ? Json(each.sid) : Json()},
                             {"bytes", each.bytes}});
    const FastLane by_default = facts.unreviewed_release.empty() ? FastLane::on : FastLane::off;
    return {{"setting", fast_lane_names.at(static_cast<size_t>(setting.value_or(by_default)))},
            {"packets", total.packets},
            {"bytes", total.bytes},
            {"short_packets", total.short_packets},
            {"share", all_bytes == 0 ? 0 : static_cast<double>(total.bytes) / static_cast<double>(all_bytes)},
            {"mismatches", total.mismatches},
            {"held_back", held_back},
            {"barring_outputs", facts.barring_outputs},
            {"per_packet_outputs", facts.per_packet_outputs}};
}

}  // namespace idslb
