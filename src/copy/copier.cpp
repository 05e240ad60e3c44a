#include "copy/copier.hpp"

#include "base/hot_loop.hpp"
#include "base/log.hpp"

namespace idslb {

CopyNotes::CopyNotes() {
    static const rte_mbuf_dynfield field{"idslb_copy_notes", sizeof(Fields), alignof(Fields), 0};
    offset_ = rte_mbuf_dynfield_register(&field);
    if (offset_ < 0) throw std::runtime_error("mbufs have no room for what the recorder and mirrors need");
}

Copier::Copier(std::string name, std::unique_ptr<Sink> sink, const Selection& selection,
               const TunnelSettings& tunnels, unsigned rx_cores, unsigned references)
    : name_(std::move(name)),
      sink_(std::move(sink)),
      selection_(selection),
      test_(selection.filter, PacketTest::Reach::every_layer, tunnels),
      wanted_flows_(selection.filter ? 1 << 16 : 0) {
    while (lines_.size() < rx_cores)
        lines_.emplace_back(PrivateRing<Reference>(std::bit_floor(references / rx_cores)));
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void Copier::finish() {
    thread_ = {};
    sink_->finish();
}

uint64_t Copier::missed() const {
    uint64_t total = sink_->missed;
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

// Once for each spell of losses.
void Copier::log_losses() {
    const uint64_t missed_now = missed();
    if (std::exchange(missed_before_, missed_now) == missed_now) return;
    const Nanoseconds now = monotonic_time();
    if (const Nanoseconds last = std::exchange(last_loss_, now); last == 0 || now - last > 60 * second) {
        log::warning("{} is missing packets. Forwarding and inspection are not affected", name_);
    }
}

void Copier::run(const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "idslb-copy");
    for (Nanoseconds pause = 0;;) {
        const bool last_round = stop.stop_requested();
        size_t count = 0;
        for (Line& line : lines_) count += drain(line);
        log_losses();
        if (count == 0 && last_round) return;
        if (count < 128) ++rounds_;
        pause = count >= 128 ? 0
                : count != 0 ? 20 * microsecond
                             : std::min(pause + pause / 8 + 20 * microsecond, sink_->max_pause());
        if (pause != 0) sleep_for(pause);
    }
}

}  // namespace idslb
