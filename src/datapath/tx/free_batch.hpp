#pragma once

#include "datapath/counters.hpp"
#include "datapath/packet.hpp"

namespace idslb {

// Where a thread ends the packets that it does not send. Frees them in bulk.
class Bin {
public:
    explicit Bin(Counters& counters) : counters_(counters) {}

    void discard(rte_mbuf* mbuf, Fate fate) {
        counters_.count(fate);
        release(mbuf);
    }

    // For a reference that is not the packet's last word.
    void release(rte_mbuf* mbuf) {
        mbufs_[count_++] = mbuf;
        if (count_ == mbufs_.size()) empty();
    }

    // For a packet that could not be sent. One that was to return has two references.
    void discard_unsent(const Parcel& parcel, Cause cause) {
        if (parcel.return_to != Parcel::no_return) release(parcel.mbuf);
        discard(parcel.mbuf, Fate(Outcome::tx_dropped, cause));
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
