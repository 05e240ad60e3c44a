#include "copy/copier.hpp"

#include "base/hot_loop.hpp"

namespace idslb {

CopyNotes::CopyNotes() {
    static const rte_mbuf_dynfield field{"idslb_copy_notes", sizeof(Fields), alignof(Fields), 0};
    offset_ = rte_mbuf_dynfield_register(&field);
    if (offset_ < 0) throw std::runtime_error("mbufs have no room for what the recorder and mirrors need");
}

Copier::Copier(std::string name, const Selection& selection, const TunnelSettings& tunnels, unsigned rx_cores,
               unsigned quota)
    : name_(std::move(name)),
      quota_(quota),
      selection_(selection),
      test_(selection.filter, PacketTest::Reach::every_layer, tunnels),
      wanted_flows_(selection.filter ? 1 << 16 : 0) {
    if (selection.filter && selection.include_bypassed) flow_filter_.emplace(selection.filter);
    while (lines_.size() < rx_cores)
        lines_.emplace_back(PrivateRing<Reference>(std::bit_floor(std::max(quota / rx_cores, 2U))));
}

void Copier::start(std::unique_ptr<Sink> sink) {
    sink_ = std::move(sink);
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
    has_started_ = true;
}

void Copier::finish() {
    thread_ = {};
    if (sink_) return sink_->finish();
    for (Line& line : lines_) {
        for (Reference reference{}; line.ring.pop({&reference, 1}) != 0;) rte_pktmbuf_free(reference.mbuf);
    }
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
    for (const Line& line : lines_) total += line.overflowed;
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

size_t Copier::drain(Line& line) {
    constexpr size_t batch = 256;
    constexpr size_t ahead = 16;
    std::array<Reference, batch> references;
    std::array<rte_mbuf*, batch> mbufs;
    const unsigned count = line.ring.pop(references);
    for (const Reference& reference : std::span(references.data(), count)) {
        prefetch_to_write(reference.mbuf);  // freeing it will
        rte_mbuf_prefetch_part2(reference.mbuf);
    }
    for (size_t i = 0; i < std::min<size_t>(ahead, count); ++i) rte_prefetch0(data_of(references[i].mbuf));
    for (size_t i = 0; i < count; ++i) {
        if (i + ahead < count) rte_prefetch0(data_of(references[i + ahead].mbuf));
        const auto [mbuf, port, disposition] = references[i];
        const CopyNotes::Fields& notes = notes_.of(mbufs[i] = mbuf);
        const Copy copy{{frame_of(mbuf), notes.time, notes.arrival, port,
                         outcome_names[static_cast<size_t>(disposition.outcome())]},
                        notes.pair_hash,
                        notes.flow_hash};
        if (wants(copy, disposition)) sink_->take(copy);
    }
    sink_->flush();
    rte_pktmbuf_free_bulk(mbufs.data(), count);
    return count;
}

void Copier::run(const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "idslb-copy");
    for (Nanoseconds pause = 0;;) {
        const bool last_round = stop.stop_requested();
        size_t count = 0;
        for (Line& line : lines_) count += drain(line);
        if (count == 0 && last_round) return;
        if (count < 128) ++rounds_;
        pause = count >= 128 ? 0
                : count != 0 ? 20 * microsecond
                             : std::min(pause + pause / 8 + 20 * microsecond, sink_->max_pause());
        if (pause != 0) sleep_for(pause);
    }
}

}  // namespace idslb
