#include "dpdk/replay_port.hpp"

#include "base/log.hpp"

namespace idslb {
namespace {

uint32_t& forwarded_mark(rte_mbuf* mbuf) {
    return mbuf->hash.usr;
}

}  // namespace

ReplayPort::ReplayPort(CaptureReader input, std::optional<CaptureWriter> output)
    : input_(std::move(input)), output_(std::move(output)) {
    traits_.driver = "file";
    traits_.oversize_mtu = 65000;
    traits_.is_paced = true;
    traits_.dates_packets = true;
    traits_.is_on_a_wire = false;
}

ReplayPort::~ReplayPort() {
    for (const Outstanding& packet : outstanding_) rte_pktmbuf_free(packet.mbuf);
}

void ReplayPort::start(const PortSetup& setup) {
    pool_ = setup.pool;
    large_pool_.emplace("large-frames", large_buffers, 0, CapturedFrame::longest, pool_->socket_id);
}

uint16_t ReplayPort::receive(uint16_t /*queue*/, std::span<rte_mbuf*> mbufs) {
    if (pace_.allowance() == 0) return 0;
    write_finished_packets();
    const uint16_t count = read_packets(mbufs.first(std::min(mbufs.size(), pace_.allowance())));
    pace_.note_read(count);
    return count;
}

uint16_t ReplayPort::read_packets(std::span<rte_mbuf*> mbufs) {
    uint16_t count = 0;
    while (count < mbufs.size() && large_pool_ && !at_end()) {
        if (!next_) next_ = input_.next();
        if (!next_) {
            if (count == 0) at_end_.store(true, std::memory_order_release);
            break;
        }
        const Bytes frame = next_->bytes;
        rte_mbuf* mbuf = rte_pktmbuf_alloc(frame.size() <= traits_.max_frame() ? pool_ : large_pool_->get());
        if (mbuf == nullptr) break;
        std::ranges::copy(frame, data_of(mbuf));
        set_length(mbuf, frame.size());
        timestamp_.of(mbuf) = next_->time;
        forwarded_mark(mbuf) = 0;
        rte_mbuf_refcnt_update(mbuf, 1);
        outstanding_.push_back({mbuf, next_->wire_length});
        mbufs[count++] = mbuf;
        next_.reset();
    }
    return count;
}

Sent ReplayPort::transmit(uint16_t /*queue*/, std::span<rte_mbuf*> mbufs) {
    for (rte_mbuf* mbuf : mbufs) {
        forwarded_mark(mbuf) = 1;
        rte_pktmbuf_free(mbuf);
    }
    return {static_cast<uint16_t>(mbufs.size()), false};
}

void ReplayPort::write_finished_packets() {
    while (!outstanding_.empty() && rte_mbuf_refcnt_read(outstanding_.front().mbuf) == 1) {
        const auto [mbuf, wire_length] = outstanding_.front();
        if (output_ && forwarded_mark(mbuf) != 0)
            output_->write({frame_of(mbuf), timestamp_.of(mbuf), wire_length});
        rte_pktmbuf_free(mbuf);
        outstanding_.pop_front();
    }
}

void ReplayPort::finish() {
    write_finished_packets();
    for (const std::string& warning : input_.warnings()) log::warning("{}", warning);
    if (output_) output_->finish();
}

}  // namespace idslb
