#include "datapath/tx/copy_fanout.hpp"

namespace idslb {

CopyFanout::CopyFanout(Copies& copies, uint8_t core, uint64_t seed)
    : copies_(copies), core_(core), pair_hash_(BalanceKey::address_pair, seed + 1) {
    outlets_.reserve(copies.all().size());
    for (size_t i = 1; i < copies.all().size(); ++i) outlets_.push_back({&copies.all()[i].line(core)});
}

void CopyFanout::follow_viewers() {
    if (viewed_ == (copies_.live().viewers() != 0)) return;
    flush();
    viewed_ = !viewed_;
    viewed_ ? outlets_.push_back({&copies_.all().front().line(core_)}) : outlets_.pop_back();
}

void CopyFanout::give(rte_mbuf* mbuf, uint8_t port, Disposition disposition) {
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
