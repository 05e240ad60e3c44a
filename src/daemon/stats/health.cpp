#include "daemon/stats/health.hpp"

#include "api/unread.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "daemon/appliance.hpp"
#include "daemon/stats/reading_status.hpp"
#include "daemon/stats/worker_problems.hpp"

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
    {"bypass_switch_failed", ""},
    {"orders_unsaved", "all orders are stored again"},
    {"event_log_failing", "the event log is being written again"},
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

void Health::review(const Stats& stats) {
    now_ = monotonic_time();
    if (!appliance_.stopping) traffic_time_ = now_;
    problems_.clear();
    appliance_.registry.review(stats);
    carries_traffic_ = !appliance_.ports_are_shut || appliance_.datapath.queue_map().replay;
    if (!appliance_.rules.enforcing())
        add(Condition::enforcement_off,
            "ENFORCEMENT IS OFF: every packet is forwarded. Turn it on with: idslbctl enforce on");
    check_workers(stats);
    check_ports(stats);
    check_silence(stats);
    check_losses(stats);
    check_reading();
    check_copies();
    check_log_disk();
    add(Condition::suricata_failing, appliance_.supervisor.start_problem());
    add(Condition::upgrade_broken, appliance_.upgrades.problem());
    add(Condition::bypass_switch_failed, appliance_.bypass_switch.problem());
    add(Condition::orders_unsaved, appliance_.rules.storage_problem());
    add(Condition::event_log_failing, appliance_.event_log.problem());
    if (!appliance_.stopping) log_changes();
}

void Health::check_workers(const Stats& stats) {
    const Settings& settings = appliance_.settings;
    const std::vector<uint8_t>& slots = appliance_.datapath.snapshot().slots;
    const auto ready =
        std::ranges::count_if(slots, [&stats](uint8_t slot) { return stats.slots[slot].open; });
    all_were_ready_ = std::exchange(all_are_ready_, ready == std::ssize(slots));
    ever_ready_ |= all_are_ready_;
    if (!all_are_ready_)
        add(Condition::workers_away, fmt::format("{} of {} worker threads are not inspecting",
                                                 std::ssize(slots) - ready, slots.size()));
    if (ready == 0 && !settings.failure.pass_when_down && appliance_.rules.enforcing())
        carries_traffic_ = false;

    for (const WorkerRegistry::Process& process : appliance_.registry.processes()) {
        if (process.has(WorkerState::frozen))
            add(Condition::worker_frozen,
                fmt::format("instance {} (process {}) is frozen: it gives no verdicts", process.instance,
                            process.pid));
        add(Condition::logs_failing, problem_with_outputs(process));
        add(Condition::rules_failed, problem_with_rules(process, settings.suricata));
        if (process.role != WorkerRole::current || !process.is_ready()) continue;
        if (process.rules_loaded == 0 && settings.suricata.expects_rules())
            add(Condition::no_rules,
                fmt::format("instance {} has no rules, so it detects nothing. See {}", process.instance,
                            settings.suricata.console_of(process.instance)));
        if (process.mode != settings.mode)
            add(Condition::wrong_mode,
                fmt::format("instance {} still runs as {}, until it is restarted", process.instance,
                            mode_names.at(static_cast<size_t>(process.mode))));
    }
}

void Health::check_ports(const Stats& stats) {
    const std::vector<Port*>& ports = appliance_.datapath.queue_map().devices;
    for (size_t port = 0; port < ports.size(); ++port) {
        const std::string& name = appliance_.settings.ports[port].name;
        const bool has_errors = port_errors_[port].grew_lately(ports[port]->counters().rx_errors, now_);
        if (!port_packets_[port].grew_lately(stats.counters.received[port], now_) && has_errors)
            add(Condition::port_errors,
                fmt::format("port \"{}\" receives only errors. Check the cable, and the MTU at both ends",
                            name));
        add(Condition::packets_lost, ports[port]->blind_spot());
        if (ports[port]->link_is_up()) continue;
        add(Condition::port_down,
            fmt::format("port \"{}\" {}", name,
                        appliance_.links.holds_down(port) ? "is held down until its peer has a link"
                                                          : "has no link"));
        carries_traffic_ = false;
    }
}

void Health::check_silence(const Stats& stats) {
    Datapath& datapath = appliance_.datapath;
    if (datapath.queue_map().replay) return;
    const auto offload =
        datapath.offloader() != nullptr ? datapath.offloader()->report() : Offloader::Report();
    for (size_t port = 0; port < datapath.queue_map().devices.size(); ++port) {
        const PortSettings& settings = appliance_.settings.ports[port];
        Port& device = *datapath.queue_map().devices[port];
        uint64_t packets = stats.counters.received[port];
        if (datapath.offloader() != nullptr)
            packets += offload.ports[port].dropped + offload.ports[port].forwarded;
        if (packets != heard_[port].packets) heard_[port] = {packets, traffic_time_};
        const Nanoseconds allowed = appliance_.settings.silence_allowed(settings);
        if (allowed == 0 || traffic_time_ < heard_[port].time + allowed || !device.link_is_up()) continue;
        add(Condition::port_silent,
            fmt::format("port \"{}\" has received nothing for {}. Check the tap or mirror that feeds it, or "
                        "raise its silent_after",
                        settings.name, format_duration(allowed)));
    }
}

void Health::check_losses(const Stats& stats) {
    const Losses losses = losses_of(appliance_.datapath, stats.counters);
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

void Health::check_reading() {
    const idslb_reading_counters total = sum_of_readings(appliance_.datapath.shared().readings());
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

void Health::check_copies() {
    const Copies& copies = appliance_.datapath.copies();
    for (const Copier* copier : copies.standing()) {
        if (copies_[copier->name()].grew_lately(copier->missed(), now_))
            add(Condition::copies_missed,
                copier->name() + " is missing packets. Forwarding and inspection are not affected");
    }
    for (const auto& copier : copies.recorders())
        add(Condition::recorder_failing, Copies::recorder_of(*copier).report().problem);
}

void Health::check_log_disk() {
    const SuricataSettings& suricata = appliance_.settings.suricata;
    std::vector<std::string> folders;
    for (unsigned instance = 0; suricata.launch && instance < suricata.instances; ++instance)
        folders.push_back(suricata.logs_of(instance));
    add(Condition::log_disk_full, log_disk_.problem(folders));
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

Json Health::describe(const Stats& stats) {
    review(stats);
    Json problems = Json::array();
    for (const auto& [condition, text] : problems_) problems.push_back(text);
    return {{"state", !carries_traffic_  ? "failed"
                      : problems.empty() ? "ok"
                                         : "degraded"},
            {"problems", problems}};
}

Json Health::conditions() const {
    Json held;
    for (size_t condition = 0; condition < condition_texts.size(); ++condition)
        held[condition_texts[condition].name] = problems_.contains(static_cast<Condition>(condition));
    return held;
}

}  // namespace idslb
