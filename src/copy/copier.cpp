#include "copy/copier.hpp"

namespace idslb {

Copier::Copier(std::string name, const Selection& selection, const TunnelSettings& tunnels, unsigned rx_cores,
               unsigned quota, Share share)
    : name_(std::move(name)),
      quota_(quota),
      share_(share),
      selection_(selection),
      test_(selection.filter, PacketTest::Reach::every_layer, tunnels),
      wanted_flows_(selection.filter ? 1 << 16 : 0) {
    if (selection.filter && selection.include_bypassed) flow_filter_.emplace(selection.filter);
    while (rings_.size() < rx_cores) rings_.emplace_back(std::bit_floor(std::max(quota / rx_cores, 2U)));
}

void Copier::start(std::unique_ptr<Sink> sink) {
    sink_ = std::move(sink);
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
    has_started_ = true;
}

void Copier::finish() {
    thread_ = {};
    if (sink_) sink_->finish();
}

bool Copier::needs(const FlowName& flow) const {
    return selection_.include_bypassed && (!flow_filter_ || flow_filter_->matches(FilterInput(flow)));
}

bool Copier::may_need(const FlowPattern& pattern) const {
    if (!selection_.include_bypassed) return false;
    const auto patterns = flow_filter_ ? patterns_of_filter(flow_filter_->text()) : std::nullopt;
    return !patterns || std::ranges::any_of(*patterns, [&pattern](const FlowPattern& wanted) {
        return wanted.intersect(pattern).has_value();
    });
}

uint64_t Copier::missed() const {
    uint64_t total = has_started_ ? sink_->missed.load() : 0;
    for (const CopyRing& ring : rings_) total += ring.overflowed();
    return total;
}

// A flow that has matched keeps matching, so its later fragments come along.
bool Copier::wants(const Copy& copy, Disposition disposition) {
    if (!selection_.include_bypassed &&
        (disposition.outcome() == Outcome::bypassed || disposition.outcome() == Outcome::blocked))
        return false;
    if (!selection_.filter) return true;
    uint32_t& known = wanted_flows_[copy.flow_hash % wanted_flows_.size()];
    const uint32_t tag = (copy.flow_hash ^ copy.pair_hash) | 1;
    if (known != tag && test_.matches(copy.packet.frame)) known = tag;
    return known == tag;
}

size_t Copier::drain(CopyRing& ring) {
    constexpr size_t batch = 256;
    constexpr size_t ahead = 8;
    const std::span<const CopyRing::Entry> entries = ring.unread(batch);
    for (size_t i = 0; i < entries.size(); ++i) {
        if (i + 2 * ahead < entries.size()) __builtin_prefetch(&entries[i + 2 * ahead]);
        if (i + ahead < entries.size()) __builtin_prefetch(entries[i + ahead].data + 32);
        const CopyRing::Entry& entry = entries[i];
        const Copy copy{{{entry.data, entry.length},
                         entry.notes.time,
                         entry.notes.arrival,
                         entry.port,
                         outcome_names[static_cast<size_t>(entry.disposition.outcome())]},
                        entry.notes.pair_hash,
                        entry.notes.flow_hash};
        if (wants(copy, entry.disposition)) sink_->take(copy);
    }
    sink_->flush();
    if (!entries.empty()) ring.mark_read(entries.size());
    return entries.size();
}

void Copier::run(const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "idslb-copy");
    for (Nanoseconds pause = 0;;) {
        const bool last_round = stop.stop_requested();
        size_t count = 0;
        for (CopyRing& ring : rings_) count += drain(ring);
        if (count == 0 && last_round) return;
        if (count < 128) ++rounds_;
        pause = count >= 128 ? 0
                : count != 0 ? 20 * microsecond
                             : std::min(pause + pause / 8 + 20 * microsecond, sink_->max_pause());
        if (pause != 0) sleep_for(pause);
    }
}

}  // namespace idslb
