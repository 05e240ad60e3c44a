#include "replay/player.hpp"

#include <sched.h>

#include "dpdk/mbuf.hpp"

namespace idslb {

namespace {

constexpr size_t burst = 32;
constexpr uint8_t plain_mark = 0x12;  // locally administered
constexpr uint8_t attack_mark = 0x16;
constexpr uint64_t time_mask = (1ULL << 40) - 1;
constexpr size_t source_mac = 6;

class Player {
public:
    Player(ReplayPlan& plan, Port& out, Port* back, rte_mempool* pool)
        : plan_(plan), out_(out), back_(back), pool_(pool) {}

    void run(const volatile std::sig_atomic_t& stop) {
        const Nanoseconds start = schedule_start_ = now_ = monotonic_time();
        while (stop == 0 && report.offered < plan_.packets && now_ - start < plan_.duration) {
            const size_t count = due();
            if (count != 0) send(count, stop);
            if (!collect() && count == 0)
                back_ != nullptr ? void(sched_yield()) : sleep_for(20 * microsecond);
            now_ = monotonic_time();
        }
        report.elapsed = now_ - start;
        for (Nanoseconds quiet_since = now_;
             back_ != nullptr && stop == 0 && report.returned < report.offered - report.refused &&
             now_ - quiet_since < 300 * millisecond;
             now_ = monotonic_time()) {
            collect() ? void(quiet_since = now_) : void(sched_yield());
        }
    }

    PlayReport report;

private:
    // Time that this process loses is not made up: the burst would look like the receiver's fault.
    size_t due() {
        constexpr double max_burst = 256;
        const uint64_t left = std::min<uint64_t>(burst, plan_.packets - report.offered);
        if (plan_.rate == 0) return left;
        const double gap = static_cast<double>(second) / static_cast<double>(plan_.rate);
        const double behind =
            static_cast<double>(now_ - schedule_start_) / gap - static_cast<double>(report.offered);
        if (behind > max_burst) schedule_start_ += static_cast<Nanoseconds>((behind - max_burst) * gap);
        return std::min(left, static_cast<uint64_t>(std::max(behind, 0.0)));
    }

    void send(size_t count, const volatile std::sig_atomic_t& stop) {
        std::array<rte_mbuf*, burst> all;
        std::span<rte_mbuf*> mbufs(all.data(), count);
        if (rte_pktmbuf_alloc_bulk(pool_, all.data(), static_cast<unsigned>(count)) != 0) return;
        for (rte_mbuf* mbuf : mbufs) {
            bool is_attack = false;
            set_length(mbuf, plan_.next(data_of(mbuf), is_attack));
            report.bytes += mbuf->pkt_len;
            report.attacks += is_attack ? 1 : 0;
            const uint64_t stamp =
                htobe64(uint64_t{is_attack ? attack_mark : plain_mark} << 56 | (now_ & time_mask) << 16);
            if (back_ != nullptr) std::memcpy(data_of(mbuf) + source_mac, &stamp, 6);
        }
        report.offered += count;
        Sent sent = out_.transmit(0, mbufs);
        for (mbufs = mbufs.subspan(sent.count); plan_.rate == 0 && !mbufs.empty() && !sent.next_refused &&
                                                stop == 0 && monotonic_time() - now_ < second;
             mbufs = mbufs.subspan(sent.count)) {
            if (!collect()) sched_yield();
            sent = out_.transmit(0, mbufs);
        }
        report.refused += mbufs.size();
        rte_pktmbuf_free_bulk(mbufs.data(), static_cast<unsigned>(mbufs.size()));
    }

    bool collect() {
        std::array<rte_mbuf*, 2 * burst> mbufs;
        const uint16_t count = back_ != nullptr ? back_->receive(0, mbufs) : 0;
        if (count == 0) return false;
        const Nanoseconds now = monotonic_time();
        for (const rte_mbuf* mbuf : std::span(mbufs).first(count)) {
            const uint64_t stamp = be64(frame_of(mbuf), source_mac);
            if (stamp >> 56 != plain_mark && stamp >> 56 != attack_mark) continue;
            if (report.returned++ != 0) report.longest_gap = std::max(report.longest_gap, now - last_return_);
            last_return_ = now;
            report.attacks_returned += stamp >> 56 == attack_mark ? 1 : 0;
            report.latency.add((now - (stamp >> 16)) & time_mask);
        }
        rte_pktmbuf_free_bulk(mbufs.data(), count);
        return true;
    }

    ReplayPlan& plan_;
    Port& out_;
    Port* back_;
    rte_mempool* pool_;
    Nanoseconds now_ = 0;
    Nanoseconds schedule_start_ = 0;
    Nanoseconds last_return_ = 0;
};

}  // namespace

size_t ReplayPlan::next(uint8_t* out, bool& is_attack) {
    const bool floods = (flood_owed += flood_share) >= 1;
    flood_owed -= floods ? 1 : 0;
    return floods ? flood_head.write_next(flood, out, is_attack)
                  : head.write_next(packet_loop, out, is_attack);
}

PlayReport play(ReplayPlan& plan, Port& out, Port* back, rte_mempool* pool,
                const volatile std::sig_atomic_t& stop) {
    Player player(plan, out, back, pool);
    player.run(stop);
    return player.report;
}

}  // namespace idslb
