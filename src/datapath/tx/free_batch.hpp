#pragma once

#include "datapath/counters.hpp"
#include "datapath/packet.hpp"

namespace idslb {

// Where a thread ends the packets that it does not send. Frees them in bulk.
class FreeBatch {
public:
    explicit FreeBatch(Counters& counters) : counters_(counters) {}

    void discard(rte_mbuf* mbuf, Disposition disposition) {
        counters_.count(disposition, mbuf->pkt_len);
        release(mbuf);
    }

    // Frees without counting, for a packet whose outcome is counted elsewhere.
    void release(rte_mbuf* mbuf) {
        mbufs_[count_++] = mbuf;
        if (count_ == mbufs_.size()) empty();
    }

    // For a packet that could not be sent. One that was to return has two references.
    void discard_unsent(const TxPacket& tx_packet, Cause cause) {
        if (tx_packet.return_to != TxPacket::no_return) release(tx_packet.mbuf);
        discard(tx_packet.mbuf, Disposition(Outcome::tx_dropped, cause));
    }

    void empty() {
        if (count_ != 0) rte_pktmbuf_free_bulk(mbufs_.data(), count_);
        count_ = 0;
    }

private:
    Counters& counters_;
    unsigned count_ = 0;
    std::array<rte_mbuf*, burst_size> mbufs_{};
};

}  // namespace idslb
