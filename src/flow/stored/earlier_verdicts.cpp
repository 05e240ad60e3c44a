#include "flow/stored/earlier_verdicts.hpp"

#include <utility>

namespace idslb {

EarlierVerdicts::EarlierVerdicts(std::span<const StoredVerdict> verdicts, const FlowTimeouts& timeouts,
                                 Nanoseconds now, uint64_t secret)
    : entries_(verdicts.size(), LastingNameHash{KeyedHash(secret)}) {
    for (const StoredVerdict& verdict : verdicts) {
        const uint16_t usual = verdict.name.key.is_tcp() ? timeouts.tcp : timeouts.other;
        Entry& entry = entries_[verdict.name];
        entry.verdict = verdict;
        entry.until = now + (verdict.is_established ? usual : timeouts.opening) * second;
    }
}

const EarlierVerdicts::Entry* EarlierVerdicts::find(const FlowName& flow, Nanoseconds now) const {
    FlowName name = lasting_name(flow);
    auto found = entries_.find(name);
    // The run before may have told no VLANs apart, which this one learns only from its first worker.
    const bool leaves_tags_out = found == entries_.end() && std::exchange(name.key.context, 0) != 0;
    if (leaves_tags_out) found = entries_.find(name);
    if (found == entries_.end()) return nullptr;
    const Entry& entry = found->second;
    if (leaves_tags_out && !entry.verdict.is_for_any_vlan) return nullptr;
    return now < entry.until && entry.standing != Standing::over ? &entry : nullptr;
}

}  // namespace idslb
