#pragma once

#include <string>
#include <vector>

#include "daemon/stats/losses.hpp"

namespace idslb {

enum class Condition : uint8_t {
    enforcement_off,
    workers_away,
    worker_frozen,
    suricata_failing,
    wrong_mode,
    no_rules,
    rules_failed,
    drained,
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
    suricata_unreviewed,
    bypass_switch_failed,
    orders_unsaved,
    verdicts_unsaved,
    event_log_failing,
    config_refused,
    restart_needed,
    wire_unprotected,
};

// All that health is judged by, at one moment. These are copies, so judging can change nothing.
struct HealthFacts {
    // One that needs no history to be seen. An empty text is no problem.
    struct Problem {
        Condition condition;
        std::string text;
    };
    struct PortFacts {
        std::string name;
        uint64_t received = 0;
        uint64_t offloaded = 0;  // dropped or forwarded by the NIC
        uint64_t errors = 0;
        Nanoseconds silence_allowed = 0;  // 0 for any time
        bool link_is_up = true;
        bool is_held_down = false;
        bool is_drained = false;
    };
    struct CopierFacts {
        std::string name;
        uint64_t missed = 0;
    };

    Nanoseconds now = 0;
    bool is_stopping = false;
    bool wire_is_shut = false;
    bool enforcing = true;
    bool passes_without_workers = true;
    size_t worker_threads = 0;
    size_t inspecting_threads = 0;
    std::vector<PortFacts> ports;
    std::vector<CopierFacts> copiers;
    Losses losses{};
    idslb_reading_counters readings{};
    std::vector<Problem> problems;
};

}  // namespace idslb
