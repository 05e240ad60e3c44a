#pragma once

#include <map>

#include "balance/unread_share.hpp"
#include "base/json_fwd.hpp"
#include "daemon/stats/health_facts.hpp"

namespace idslb {

// Judges the facts, and logs when each condition starts and ends.
class Health : Pinned {
public:
    // Call several times a second, so that nothing goes unlogged.
    void review(const HealthFacts& facts);

    // These tell of the last review.
    // The state ("ok", "degraded", or "failed" if the wire carries no traffic) and the problems.
    Json describe() const;
    Json conditions() const;  // whether each holds
    double unread_share() const { return unread_.share(); }

private:
    // A counter of losses, which is a problem for a while after it last grew.
    class Watched {
    public:
        bool grew_lately(uint64_t count, Nanoseconds now);
        void forget() { last_growth_ = 0; }

    private:
        uint64_t count_ = 0;
        Nanoseconds last_growth_ = 0;
    };

    // When a port last showed a sign of traffic.
    struct Heard {
        uint64_t packets = 0;
        Nanoseconds time = 0;  // 0 before the first review
    };

    void add(Condition condition, std::string text);
    void check_workers(const HealthFacts& facts);
    void check_ports(const HealthFacts& facts);
    void check_silence(const HealthFacts& facts);
    void check_losses(const HealthFacts& facts);
    void check_reading(const HealthFacts& facts);
    void check_copies(const HealthFacts& facts);
    void log_changes();

    Nanoseconds now_ = 0;
    // It stands still during a stop, so that the summary tells of the last traffic however long that takes.
    Nanoseconds traffic_time_ = 0;
    std::multimap<Condition, std::string> problems_;
    std::map<Condition, Nanoseconds> logged_since_;
    bool carries_traffic_ = true;
    bool all_were_ready_ = false;
    bool all_are_ready_ = false;
    bool ever_ready_ = false;
    std::array<Watched, loss_place_names.size()> losses_;
    std::array<Watched, max_ports> port_errors_;
    std::array<Watched, max_ports> port_packets_;
    std::array<Heard, max_ports> heard_;
    UnreadShare unread_;
    std::array<Watched, IDSLB_MEMCAP_COUNT> memcap_drops_;
    std::map<std::string, Watched> copies_;
};

}  // namespace idslb
