#include "datapath/tx/copy_fanout.hpp"

namespace idslb {

namespace {

int register_notes() {
    static const rte_mbuf_dynfield field{"idslb_copy_notes", sizeof(PacketNotes), alignof(PacketNotes), 0};
    const int offset = rte_mbuf_dynfield_register(&field);
    if (offset < 0) throw std::runtime_error("mbufs have no room for what the recorder and mirrors need");
    return offset;
}

}  // namespace

CopyFanout::CopyFanout(Copies& copies, uint8_t core, uint64_t seed)
    : copies_(copies),
      core_(core),
      notes_offset_(register_notes()),
      pair_hash_(BalanceKey::address_pair, seed + 1),
      live_ring_(copies.live_copier().ring(core)) {
    outlets_.reserve(max_record_folders + max_mirrors + 1);
    follow_copies();
    noted_since_ = 0;
}

void CopyFanout::follow_copies() {
    flush();
    if (!is_active()) noted_since_ = last_arrival_ + 1;
    standing_ = copies_.standing();
    outlets_.clear();
    for (Copier* copier : standing_) add_outlet(*copier);
    if (viewed_) add_outlet(copies_.live_copier());
}

bool CopyFanout::wants(const FlowName& flow) const {
    return std::ranges::any_of(standing_, [&flow](const Copier* copier) { return copier->needs(flow); });
}

void CopyFanout::follow_viewers() {
    if (viewed_ == (copies_.live().viewers() != 0)) return;
    flush();
    viewed_ = !viewed_;
    viewed_ ? add_outlet(copies_.live_copier()) : outlets_.pop_back();
}

void CopyFanout::flush() {
    for (const Outlet& outlet : outlets_) outlet.ring->flush();
    if (!viewed_) live_ring_.flush();  // it may still hold mbufs
}

size_t CopyFanout::backlog() const {
    size_t total = 0;
    for (const Outlet& outlet : outlets_) total += outlet.ring->backlog();
    return total;
}

}  // namespace idslb
