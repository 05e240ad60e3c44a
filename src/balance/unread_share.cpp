#include "balance/unread_share.hpp"

#include <algorithm>

namespace idslb {
namespace {

constexpr Nanoseconds share_window = 4 * second;
constexpr double spell_starts_above = 0.05;
// Lower, so that a share near the limit makes one spell and not many.
constexpr double spell_ends_at = 0.04;
// On a nearly idle link, a few packets are a large share and prove nothing.
constexpr uint64_t fewest_unread_packets = 10;
constexpr Nanoseconds evidence_window = 60 * second;
constexpr Nanoseconds sample_interval = 50 * millisecond;

idslb_payload_count unread_part(const UnreadShare::Counts& counts) {
    idslb_payload_count sum{};
    for (size_t reason = IDSLB_READ + 1; reason < counts.size(); ++reason) {
        sum.packets += counts[reason].packets;
        sum.bytes += counts[reason].bytes;
    }
    return sum;
}

}  // namespace

// From the latest sample of at least that age, or else from the first.
UnreadShare::Counts UnreadShare::growth_since(const Counts& totals, Nanoseconds now, Nanoseconds age) const {
    const auto younger = std::ranges::partition_point(
        samples_, [&](const Sample& sample) { return now - sample.time >= age; });
    const Counts& before = (younger == samples_.begin() ? younger : younger - 1)->totals;
    Counts growth{};
    for (size_t reason = 0; reason < growth.size(); ++reason)
        growth[reason] = {totals[reason].packets - before[reason].packets,
                          totals[reason].bytes - before[reason].bytes};
    return growth;
}

void UnreadShare::note(const Counts& totals, Nanoseconds now) {
    if (samples_.empty()) samples_.push_back({now, {}});
    if (now - samples_.back().time >= sample_interval) samples_.push_back({now, totals});
    while (samples_.size() > 1 && now - samples_[1].time >= evidence_window) samples_.pop_front();

    const Counts lately = growth_since(totals, now, share_window);
    const uint64_t unread = unread_part(lately).bytes;
    const uint64_t all = unread + lately[IDSLB_READ].bytes;
    share_ = unread == 0 ? 0 : static_cast<double>(unread) / static_cast<double>(all);
    const auto* largest =
        std::ranges::max_element(lately.begin() + 1, lately.end(), {}, &idslb_payload_count::bytes);
    main_reason_ = unread == 0 ? IDSLB_READ : static_cast<idslb_unread>(largest - lately.begin());

    const bool has_evidence =
        unread_part(growth_since(totals, now, evidence_window)).packets >= fewest_unread_packets;
    is_too_high_ = has_evidence && share_ > (is_too_high_ ? spell_ends_at : spell_starts_above);
}

}  // namespace idslb
