#pragma once

#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "packet/bytes.hpp"

namespace idslb {

inline uint8_t* data_of(const rte_mbuf* mbuf) {
    return rte_pktmbuf_mtod(mbuf, uint8_t*);
}

// Only for mbufs of one segment, which is all that passes the first RX stage.
inline Bytes frame_of(const rte_mbuf* mbuf) {
    return {data_of(mbuf), mbuf->pkt_len};
}

inline bool has_good_checksum(const rte_mbuf* mbuf) {
    return (mbuf->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK) == RTE_MBUF_F_RX_L4_CKSUM_GOOD;
}

inline void set_length(rte_mbuf* mbuf, size_t length) {
    mbuf->pkt_len = static_cast<uint32_t>(length);
    mbuf->data_len = static_cast<uint16_t>(std::min<size_t>(length, UINT16_MAX));
}

// DPDK's shared RX timestamp field.
class TimestampField {
public:
    TimestampField() {
        if (rte_mbuf_dyn_rx_timestamp_register(&offset_, &flag_) != 0)
            throw std::runtime_error("mbufs have no room for a timestamp");
    }

    uint64_t& of(rte_mbuf* mbuf) const { return *RTE_MBUF_DYNFIELD(mbuf, offset_, uint64_t*); }
    // The field of an mbuf that its driver did not stamp holds some earlier packet's time.
    uint64_t or_zero(rte_mbuf* mbuf) const { return (mbuf->ol_flags & flag_) != 0 ? of(mbuf) : 0; }
    uint64_t flag() const { return flag_; }

private:
    int offset_ = 0;
    uint64_t flag_ = 0;
};

}  // namespace idslb
