#include "daemon/stats/health.hpp"

#include "api/unread.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace idslb {
namespace {

struct ConditionText {
    std::string_view name;
    std::string_view ending;  // empty where the part that knows the cause does the logging
};

constexpr auto condition_texts = std::to_array<ConditionText>({
    {"enforcement_off", ""},
    {"workers_away", "all worker threads are inspecting again"},
    {"worker_frozen", "no worker is frozen any more"},
    {"suricata_failing", ""},
    {"wrong_mode", "all workers are in the appliance's mode"},
    {"no_rules", ""},
    {"rules_failed", "no rule newly fails to load any more"},
    {"drained", "the links are no longer drained"},
    {"port_down", "all ports have a link again"},
    {"port_errors", "no port receives only errors any more"},
    {"port_silent", "no port is silent any more"},
    {"packets_lost", "no packets are being lost or going uninspected any more"},
    {"traffic_unread", "no large part of the payload is unread any more"},
    {"suricata_dropping", "Suricata drops no packets for a memcap any more"},
    {"copies_missed", "the recorder and the mirrors miss no packets any more"},
    {"log_disk_full", "the log disk has room again"},
    {"logs_failing", "all of Suricata's outputs are being written again"},
    {"recorder_failing", ""},
    {"upgrade_broken", "a new worker could attach again"},
    {"suricata_unreviewed", "no unreviewed release of Suricata runs without the config's consent any more"},
    {"bypass_switch_failed", ""},
    {"orders_unsaved", "all orders are stored again"},
    {"verdicts_unsaved", "verdicts are being stored again"},
    {"event_log_failing", "the event log is being written again"},
    {"config_refused", "the config and its lists are in force as they are written"},
    {"restart_needed", "no change waits for a restart any more"},
    {"wire_unprotected", "the kernel is ready to forward again"},
});

}  // namespace

// Long enough that losses which come in bursts make one spell, and one pair of log lines.
bool Health::Watched::grew_lately(uint64_t count, Nanoseconds now) {
    constexpr Nanoseconds quiet_time = 4 * second;
    if (count > std::exchange(count_, count)) last_growth_ = now;
    return last_growth_ != 0 && now - last_growth_ < quiet_time;
}

void Health::add(Condition condition, std::string text) {
    if (!text.empty()) problems_.emplace(condition, std::move(text));
}

void Health::review(const HealthFacts& facts) {
    now_ = facts.now;
    if (!facts.is_stopping) traffic_time_ = now_;
    problems_.clear();
    carries_traffic_ = !facts.wire_is_shut;
    if (!facts.enforcing)
        add(Condition::enforcement_off,
            "ENFORCEMENT IS OFF: every packet is forwarded. Turn it on with: idslbctl enforce on");
    for (const auto& [condition, text] : facts.problems) add(condition, text);
    check_workers(facts);
    check_ports(facts);
    check_silence(facts);
    check_losses(facts);
    check_reading(facts);
    check_copies(facts);
    if (!facts.is_stopping) log_changes();
}

void Health::check_workers(const HealthFacts& facts) {
    const size_t away = facts.worker_threads - facts.inspecting_threads;
    all_were_ready_ = all_are_ready_;
    all_are_ready_ = away == 0;
    ever_ready_ |= all_are_ready_;
    if (away != 0)
        add(Condition::workers_away,
            fmt::format("{} of {} worker threads are not inspecting", away, facts.worker_threads));
    const bool needs_workers = facts.enforcing && !facts.passes_without_workers;
    if (needs_workers && facts.inspecting_threads == 0) carries_traffic_ = false;
}

void Health::check_ports(const HealthFacts& facts) {
    for (size_t index = 0; index < facts.ports.size(); ++index) {
        const HealthFacts::PortFacts& port = facts.ports[index];
        const bool has_errors = port_errors_[index].grew_lately(port.errors, now_);
        const bool has_packets = port_packets_[index].grew_lately(port.received, now_);
        if (has_errors && !has_packets)
            add(Condition::port_errors,
                fmt::format("port \"{}\" receives only errors. Check the cable, and the MTU at both ends",
                            port.name));
        if (port.link_is_up) continue;
        carries_traffic_ = false;
        if (port.is_drained) continue;
        add(Condition::port_down,
            fmt::format("port \"{}\" {}", port.name,
                        port.is_held_down ? "is held down until its peer has a link" : "has no link"));
    }
}

void Health::check_silence(const HealthFacts& facts) {
    for (size_t index = 0; index < facts.ports.size(); ++index) {
        const HealthFacts::PortFacts& port = facts.ports[index];
        Heard& heard = heard_[index];
        const uint64_t packets = port.received + port.offloaded;
        if (heard.time == 0 || packets != heard.packets) heard = {packets, traffic_time_};
        if (port.silence_allowed == 0) continue;
        if (traffic_time_ < heard.time + port.silence_allowed) continue;
        // That is reported as port_down.
        if (!port.link_is_up) continue;
        add(Condition::port_silent,
            fmt::format("port \"{}\" has received nothing for {}. Check the tap or mirror that feeds it, or "
                        "raise its silent_after",
                        port.name, format_duration(port.silence_allowed)));
    }
}

void Health::check_losses(const HealthFacts& facts) {
    const Losses& losses = facts.losses;
    std::vector<std::string> places;
    for (size_t place = 0; place < losses.size(); ++place) {
        const bool grew = losses_[place].grew_lately(losses[place], now_);
        // Once the workers are back, this one is known to be over.
        if (static_cast<LossPlace>(place) == LossPlace::worker_away && all_are_ready_ && !all_were_ready_) {
            losses_[place].forget();
        } else if (grew) {
            places.emplace_back(loss_place_names[place]);
        }
    }
    if (!places.empty())
        add(Condition::packets_lost,
            fmt::format("packets are being lost or going uninspected, at: {}. See idslbctl status",
                        join(places, ", ")));
}

void Health::check_reading(const HealthFacts& facts) {
    const idslb_reading_counters& total = facts.readings;
    unread_.note(std::to_array(total.judged), traffic_time_);
    if (unread_.is_too_high()) {
        const UnreadText& text = unread_texts.at(unread_.main_reason());
        add(Condition::traffic_unread,
            fmt::format("Suricata cannot read {:.0f}% of the payload, mostly because {} ({}). {}",
                        100 * unread_.share(), text.cause, text.name, text.remedy));
    }
    for (size_t memcap = 0; memcap < memcap_texts.size(); ++memcap) {
        if (memcap_drops_[memcap].grew_lately(total.memcap_drops[memcap], traffic_time_))
            add(Condition::suricata_dropping,
                fmt::format("Suricata is dropping packets because it has reached {}. Raise that in "
                            "suricata.yaml, and run: idslbctl restart-workers",
                            memcap_texts[memcap].setting));
    }
}

void Health::check_copies(const HealthFacts& facts) {
    for (const HealthFacts::CopierFacts& copier : facts.copiers) {
        if (copies_[copier.name].grew_lately(copier.missed, now_))
            add(Condition::copies_missed,
                copier.name + " is missing packets. Forwarding and inspection are not affected");
    }
}

void Health::log_changes() {
    for (const auto& [condition, text] : problems_) {
        // Workers that have yet to start for the first time are no news.
        if (condition_texts.at(static_cast<size_t>(condition)).ending.empty() ||
            (condition == Condition::workers_away && !ever_ready_))
            continue;
        if (logged_since_.emplace(condition, now_).second) log::warning("degraded: {}", text);
    }
    std::erase_if(logged_since_, [this](const auto& logged) {
        if (problems_.contains(logged.first)) return false;
        log::info("recovered after {} s: {}", (now_ - logged.second + second / 2) / second,
                  condition_texts.at(static_cast<size_t>(logged.first)).ending);
        return true;
    });
}

Json Health::describe() const {
    Json problems = Json::array();
    for (const auto& [condition, text] : problems_) problems.push_back(text);
    const char* state = problems.empty() ? "ok" : "degraded";
    return {{"state", carries_traffic_ ? state : "failed"}, {"problems", problems}};
}

Json Health::conditions() const {
    Json held;
    for (size_t condition = 0; condition < condition_texts.size(); ++condition)
        held[condition_texts[condition].name] = problems_.contains(static_cast<Condition>(condition));
    return held;
}

}  // namespace idslb
