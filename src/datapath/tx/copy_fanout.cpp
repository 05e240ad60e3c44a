#include "datapath/tx/copy_fanout.hpp"

namespace idslb {

CopyFanout::CopyFanout(Copies& copies, uint8_t core, uint64_t seed)
    : copies_(copies), core_(core), pair_hash_(BalanceKey::address_pair, seed + 1) {
    outlets_.reserve(max_mirrors + 2);
    follow_copies();
    noted_since_ = 0;
}

void CopyFanout::follow_copies() {
    flush();
    if (!is_active()) noted_since_ = last_arrival_ + 1;
    standing_ = copies_.standing();
    outlets_.clear();
    for (Copier* copier : standing_) outlets_.push_back({&copier->line(core_)});
    if (viewed_) outlets_.push_back({&copies_.live_copier().line(core_)});
}

bool CopyFanout::wants(const FlowName& flow) const {
    return std::ranges::any_of(standing_, [&flow](const Copier* copier) { return copier->needs(flow); });
}

void CopyFanout::follow_viewers() {
    if (viewed_ == (copies_.live().viewers() != 0)) return;
    flush();
    viewed_ = !viewed_;
    viewed_ ? outlets_.push_back({&copies_.live_copier().line(core_)}) : outlets_.pop_back();
}

void CopyFanout::give(rte_mbuf* mbuf, uint8_t port, Disposition disposition) {
    if (noted_since_ != 0 && notes_.of(mbuf).arrival < noted_since_) return;
    int16_t references = 0;
    for (Outlet& outlet : outlets_) {
        if (outlet.count == burst_size) outlet.flush();
        if (outlet.count == 0 && outlet.overflowed == 0)
            outlet.room = outlet.line->ring.capacity() - outlet.line->ring.size();
        if (outlet.count < outlet.room) {
            outlet.staged[outlet.count++] = {mbuf, port, disposition};
            ++references;
        } else {
            ++outlet.overflowed;
        }
    }
    rte_mbuf_refcnt_update(mbuf, references);
}

void CopyFanout::Outlet::flush() {
    if (count != 0) line->ring.push({staged.data(), std::exchange(count, 0)});
    if (overflowed != 0) line->overflowed += std::exchange(overflowed, 0);
}

void CopyFanout::flush() {
    for (Outlet& outlet : outlets_) outlet.flush();
}

size_t CopyFanout::backlog() const {
    size_t total = 0;
    for (const Outlet& outlet : outlets_) total += outlet.line->ring.size();
    return total;
}

}  // namespace idslb
