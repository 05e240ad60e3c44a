#include "balance/worker_life.hpp"

#include <algorithm>
#include <array>

namespace idslb {

std::optional<WorkerState> next_state(WorkerState state, WorkerEvent event) {
    using enum WorkerState;
    constexpr std::nullopt_t forbidden = std::nullopt;
    // Columns: reported_ready, reported_leaving, seen_open, seen_frozen, seen_closed, cut_off.
    static constexpr std::array<std::array<std::optional<WorkerState>, 6>, 5> table{{
        {ready, leaving, starting, starting, starting, cut_off},   // starting
        {forbidden, leaving, ready, frozen, leaving, cut_off},     // ready
        {forbidden, leaving, ready, frozen, leaving, cut_off},     // frozen
        {forbidden, leaving, leaving, leaving, leaving, cut_off},  // leaving
        {cut_off, cut_off, cut_off, cut_off, cut_off, cut_off},    // cut_off
    }};
    return table[static_cast<size_t>(state)][static_cast<size_t>(event)];
}

std::string_view name_of(WorkerState state, WorkerRole role) {
    static constexpr auto names =
        std::to_array<std::string_view>({"starting", "ready", "frozen", "leaving", "cut_off"});
    if (state <= WorkerState::ready && role != WorkerRole::current)
        return role == WorkerRole::draining ? "draining" : "starting";
    return names[static_cast<size_t>(state)];
}

Nanoseconds RestartBackOff::after_exit(Nanoseconds lifetime) {
    constexpr Nanoseconds healthy_after = 60 * second;
    return last_ = std::clamp(lifetime > healthy_after ? 0 : 2 * last_, 100 * millisecond, 30 * second);
}

}  // namespace idslb
