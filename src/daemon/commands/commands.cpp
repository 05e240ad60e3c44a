#include "daemon/commands/commands.hpp"

#include <numeric>
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/time_text.hpp"
#include "base/units.hpp"
#include "daemon/commands/drop_listing.hpp"
#include "daemon/commands/flow_listing.hpp"
#include "daemon/stats/status.hpp"

namespace idslb {

namespace {

using Reply = ControlServer::Reply;

std::string operand_of(const Json& request) {
    return request.value("operand", "");
}

std::optional<Nanoseconds> duration_of(const Json& request, const std::string& option) {
    if (!request.contains(option)) return std::nullopt;
    const auto time = parse_duration(request[option].get<std::string>());
    if (!time || *time > second * 3600 * 24 * 366)
        throw InputError(fmt::format("--{} takes a time of up to a year, such as 30s, 10m or 2h", option));
    return time;
}

void require_ips(const Appliance& appliance) {
    if (appliance.settings.mode != Mode::ips)
        throw InputError(R"(this appliance drops nothing: its mode is not "ips")");
}

size_t limit_of(const Json& request) {
    const auto limit = parse_number<size_t>(request.value("limit", "100"));
    if (!limit || *limit > max_listed_flows)
        throw InputError(fmt::format("--limit must be 0 to {}", max_listed_flows));
    return *limit;
}

std::optional<Filter> filter_of(const Json& request) {
    return operand_of(request).empty() ? std::nullopt
                                       : std::optional(Filter({operand_of(request), "the filter"}));
}

void flows(Appliance& appliance, const Json& request, const Reply& reply) {
    reply(list_flows(appliance, filter_of(request), limit_of(request)));
}

void drops(Appliance& appliance, const Json& request, const Reply& reply) {
    const auto since = request.contains("since")
                           ? parse_time(request["since"].get<std::string>(), read_clock(CLOCK_REALTIME))
                           : 0;
    if (!since) throw InputError("--since takes a time such as 10m, or 2026-01-31T12:00:00Z");
    reply(list_drops(appliance, filter_of(request), *since, limit_of(request)));
}

void reopen_logs(Appliance& appliance, const Json&, const Reply& reply) {
    reply({{"processes", appliance.registry.order_reopening()}});
}

template <Action action>
void order(Appliance& appliance, const Json& request, const Reply& reply) {
    if (action == Action::block) require_ips(appliance);
    const Filter filter({operand_of(request), "the filter"});
    const auto time = duration_of(request, "for");
    const uint64_t changed = appliance.rules.order(action, filter, time);
    const std::string_view name = action_names.at(static_cast<size_t>(action));
    log::info("order: {} \"{}\"{}; {} flows changed", name, filter.text(),
              time ? " for " + format_duration(*time) : "", changed);
    reply({{"action", name}, {"flows", changed}, {"for", time ? Json(format_duration(*time)) : Json()}});
}

void enforce(Appliance& appliance, const Json& request, const Reply& reply) {
    const std::string word = lowercase(operand_of(request));
    if (word != "on" && word != "off") throw InputError("enforce takes off or on");
    require_ips(appliance);
    const auto time = duration_of(request, "for");
    if (word == "on" && time && (appliance.rules.enforcing() || appliance.rules.enforce_flips_at())) {
        throw InputError("enforcement would go off for good when that time ends. Use: enforce on");
    }
    appliance.rules.enforce(word == "on", time);
    reply({{"enforcing", word == "on"}, {"for", time ? Json(format_duration(*time)) : Json()}});
}

void restart_workers(Appliance& appliance, const Json& request, const Reply& reply) {
    if (!appliance.settings.suricata.launch)
        throw InputError("with suricata.launch = false, restarting workers is up to whoever starts them");
    std::vector<unsigned> instances(appliance.settings.suricata.instances);
    std::iota(instances.begin(), instances.end(), 0);
    if (!operand_of(request).empty()) {
        const auto chosen = parse_number<unsigned>(operand_of(request));
        if (!chosen || *chosen >= instances.size())
            throw InputError(fmt::format("the instances are 0 to {}", instances.size() - 1));
        instances = {*chosen};
    }
    appliance.rolling_restart.restart(
        instances, duration_of(request, "drain").value_or(RollingRestart::default_drain), reply);
}

void capture(Appliance& appliance, const Json& request, const Reply& reply) {
    LiveCapture& live = appliance.datapath.copies().live();
    if (live.viewers() == LiveCapture::max_viewers)
        throw std::runtime_error(fmt::format("{} captures are running already", live.viewers()));
    const auto reach =
        request.value("inner", false) ? PacketTest::Reach::every_layer : PacketTest::Reach::as_tcpdump;
    PacketTest test({operand_of(request), "the filter"}, reach, appliance.settings.balance.tunnels);
    live.add_viewer(reply.exchange->take_socket(), std::move(test));
}

// First the recorder must have taken what has settled, and then the disk must have it.
void sync_recording(Appliance& appliance, const Json&, const Reply& reply) {
    Recorder* recorder = appliance.datapath.copies().recorder();
    if (recorder == nullptr)
        throw InputError("this appliance records nothing. Add a [record] section to its config");
    const TunnelSettings& tunnels = appliance.settings.balance.tunnels;
    const Json answer{{"dir", appliance.settings.record->dir},
                      {"vxlan_ports", tunnels.vxlan_ports},
                      {"geneve_ports", tunnels.geneve_ports},
                      {"teredo_ports", tunnels.teredo_ports},
                      {"tunnel_depth", tunnels.depth}};
    const Copier& copier = appliance.datapath.copies().all()[1];
    const auto call = appliance.pending_replies.emplace(appliance.pending_replies.end());
    *call = appliance.loop.every(millisecond, [=, &appliance, &copier, rounds = copier.rounds(),
                                               start = monotonic_time(), request = uint64_t{0}]() mutable {
        const Nanoseconds waited = monotonic_time() - start;
        if (request == 0 && (copier.rounds() > rounds + 1 || waited > 100 * millisecond))
            request = recorder->request_sync();
        if ((request == 0 || !recorder->has_synced(request)) && waited < 5 * second) return;
        reply(answer);
        appliance.pending_replies.erase(call);
    });
}

struct Command {
    std::string_view name;
    bool only_looks;
    void (*run)(Appliance&, const Json&, const Reply&);
};

constexpr auto commands = std::to_array<Command>({
    {"status", true,
     [](Appliance& appliance, const Json&, const Reply& reply) { reply(make_status(appliance)); }},
    {"health", true,
     [](Appliance& appliance, const Json&, const Reply& reply) {
         reply(make_health(appliance, appliance.datapath.read()));
     }},
    {"flows", true, flows},
    {"drops", true, drops},
    {"reopen-logs", false, reopen_logs},
    {"capture", false, capture},
    {"sync-recording", true, sync_recording},
    {"bypass", false, order<Action::bypass>},
    {"block", false, order<Action::block>},
    {"release", false, order<Action::release>},
    {"enforce", false, enforce},
    {"reload", false,
     [](Appliance& appliance, const Json&, const Reply& reply) { appliance.reloader.reload(reply); }},
    {"reload-rules", false,
     [](Appliance& appliance, const Json&, const Reply& reply) { appliance.rule_reload.start(reply); }},
    {"restart-workers", false, restart_workers},
});

}  // namespace

void run_command(Appliance& appliance, const Json& request, const Reply& reply) {
    const std::string name = request.at("command");
    const auto* command = std::ranges::find(commands, name, &Command::name);
    if (command == commands.end())
        throw InputError("this appliance has no command \"" + name.substr(0, 64) + "\"");
    if (!command->only_looks && (appliance.stopping || appliance.datapath.queue_map().replay))
        throw std::runtime_error("the appliance is stopping, or replays a file");
    command->run(appliance, request, reply);
}

}  // namespace idslb
