#pragma once

#include <map>

#include "balance/unread_share.hpp"
#include "base/json_fwd.hpp"
#include "daemon/stats/disk_watch.hpp"
#include "daemon/stats/losses.hpp"

namespace idslb {

struct Appliance;

// Finds what is amiss, and logs when each condition starts and ends.
class Health : Pinned {
public:
    enum class Condition : uint8_t {
        enforcement_off,
        workers_away,
        worker_frozen,
        suricata_failing,
        wrong_mode,
        no_rules,
        rules_failed,
        port_down,
        port_errors,
        port_silent,
        packets_lost,
        traffic_unread,
        suricata_dropping,
        copies_missed,
        log_disk_full,
        logs_failing,
        recorder_failing,
        upgrade_broken,
        bypass_switch_failed,
        orders_unsaved,
        event_log_failing,
    };

    explicit Health(Appliance& appliance) : appliance_(appliance) {}

    // Call several times a second, so that nothing goes unlogged.
    void review(const Stats& stats);
    // The state ("ok", "degraded", or "failed" if the wire carries no traffic) and the problems.
    Json describe(const Stats& stats);
    // Whether each condition held at the last review.
    Json conditions() const;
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
        Nanoseconds time = monotonic_time();
    };

    void add(Condition condition, std::string text);
    void check_workers(const Stats& stats);
    void check_ports(const Stats& stats);
    void check_silence(const Stats& stats);
    void check_losses(const Stats& stats);
    void check_reading();
    void check_copies();
    void check_log_disk();
    void log_changes();

    Appliance& appliance_;
    Nanoseconds now_ = 0;
    // It stands still during a stop, so that the summary tells of the last traffic however long that takes.
    Nanoseconds traffic_time_ = monotonic_time();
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
    DiskWatch log_disk_;
};

}  // namespace idslb
