#include "daemon/commands/commands.hpp"

#include <numeric>
#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/time_text.hpp"
#include "base/units.hpp"
#include "daemon/commands/drop_listing.hpp"
#include "daemon/commands/flow_listing.hpp"
#include "base/json.hpp"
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

void require_ips(const Sensor& sensor) {
    if (sensor.settings.mode != Mode::ips)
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

void flows(Sensor& sensor, const Json& request, const Reply& reply) {
    reply(list_flows(sensor, filter_of(request), limit_of(request)));
}

void drops(Sensor& sensor, const Json& request, const Reply& reply) {
    const auto since = request.contains("since")
                           ? parse_time(request["since"].get<std::string>(), read_clock(CLOCK_REALTIME))
                           : 0;
    if (!since) throw InputError("--since takes a time such as 10m, or 2026-01-31T12:00:00Z");
    reply(list_drops(sensor, filter_of(request), *since, limit_of(request)));
}

void reopen_logs(Sensor& sensor, const Json&, const Reply& reply) {
    reply({{"processes", sensor.roster.order_reopening()}});
}

template <Action action>
void order(Sensor& sensor, const Json& request, const Reply& reply) {
    if (action == Action::block) require_ips(sensor);
    const Filter filter({operand_of(request), "the filter"});
    const auto time = duration_of(request, "for");
    const uint64_t changed = sensor.rules.order(action, filter, time);
    const std::string_view name = action_names.at(static_cast<size_t>(action));
    log::info("order: {} \"{}\"{}; {} flows changed", name, filter.text(),
              time ? " for " + format_duration(*time) : "", changed);
    reply({{"action", name}, {"flows", changed}, {"for", time ? Json(format_duration(*time)) : Json()}});
}

void enforce(Sensor& sensor, const Json& request, const Reply& reply) {
    const std::string word = lowercase(operand_of(request));
    if (word != "on" && word != "off") throw InputError("enforce takes off or on");
    require_ips(sensor);
    const auto time = duration_of(request, "for");
    if (word == "on" && time && (sensor.rules.enforcing() || sensor.rules.enforce_flips_at())) {
        throw InputError("enforcement would go off for good when that time ends. Use: enforce on");
    }
    sensor.rules.enforce(word == "on", time);
    reply({{"enforcing", word == "on"}, {"for", time ? Json(format_duration(*time)) : Json()}});
}

void restart_workers(Sensor& sensor, const Json& request, const Reply& reply) {
    if (!sensor.settings.suricata.launch)
        throw InputError("with suricata.launch = false, restarting workers is up to whoever starts them");
    std::vector<unsigned> instances(sensor.settings.suricata.instances);
    std::iota(instances.begin(), instances.end(), 0);
    if (!operand_of(request).empty()) {
        const auto chosen = parse_number<unsigned>(operand_of(request));
        if (!chosen || *chosen >= instances.size())
            throw InputError(fmt::format("the instances are 0 to {}", instances.size() - 1));
        instances = {*chosen};
    }
    sensor.rollover.restart(instances, duration_of(request, "drain").value_or(Rollover::usual_drain), reply);
}

void capture(Sensor& sensor, const Json& request, const Reply& reply) {
    LiveCapture& live = sensor.datapath.copies().live();
    if (live.viewers() == LiveCapture::most_viewers)
        throw std::runtime_error(fmt::format("{} captures are running already", live.viewers()));
    const auto reach =
        request.value("inner", false) ? PacketTest::Reach::every_layer : PacketTest::Reach::as_tcpdump;
    PacketTest test({operand_of(request), "the filter"}, reach, sensor.settings.balance.tunnels);
    live.add_viewer(reply.exchange->take_socket(), std::move(test));
}

// First the recorder must have taken what has settled, and then the disk must have it.
void sync_recording(Sensor& sensor, const Json&, const Reply& reply) {
    Recorder* recorder = sensor.datapath.copies().recorder();
    if (recorder == nullptr)
        throw InputError("this appliance records nothing. Add a [record] section to its config");
    const TunnelSettings& tunnels = sensor.settings.balance.tunnels;
    const Json answer{{"dir", sensor.settings.record->dir},
                      {"vxlan_ports", tunnels.vxlan_ports},
                      {"geneve_ports", tunnels.geneve_ports},
                      {"teredo_ports", tunnels.teredo_ports},
                      {"tunnel_depth", tunnels.depth}};
    const Copier& copier = sensor.datapath.copies().all()[1];
    const auto errand = sensor.errands.emplace(sensor.errands.end());
    *errand = sensor.loop.every(millisecond, [=, &sensor, &copier, rounds = copier.rounds(),
                                              start = monotonic_time(), request = uint64_t{0}]() mutable {
        const Nanoseconds waited = monotonic_time() - start;
        if (request == 0 && (copier.rounds() > rounds + 1 || waited > 100 * millisecond))
            request = recorder->request_sync();
        if ((request == 0 || !recorder->has_synced(request)) && waited < 5 * second) return;
        reply(answer);
        sensor.errands.erase(errand);
    });
}

struct Command {
    std::string_view name;
    bool only_looks;
    void (*run)(Sensor&, const Json&, const Reply&);
};

constexpr auto commands = std::to_array<Command>({
    {"status", true, [](Sensor& sensor, const Json&, const Reply& reply) { reply(make_status(sensor)); }},
    {"health", true,
     [](Sensor& sensor, const Json&, const Reply& reply) {
         reply(make_health(sensor, sensor.datapath.read()));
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
    {"reload", false, [](Sensor& sensor, const Json&, const Reply& reply) { sensor.reloader.reload(reply); }},
    {"reload-rules", false,
     [](Sensor& sensor, const Json&, const Reply& reply) { sensor.rule_reload.start(reply); }},
    {"restart-workers", false, restart_workers},
});

}  // namespace

void run_command(Sensor& sensor, const Json& request, const Reply& reply) {
    const std::string name = request.at("command");
    const auto* command = std::ranges::find(commands, name, &Command::name);
    if (command == commands.end())
        throw InputError("this appliance has no command \"" + name.substr(0, 64) + "\"");
    if (!command->only_looks && (sensor.stopping || sensor.datapath.wiring().replay))
        throw std::runtime_error("the appliance is stopping, or replays a file");
    command->run(sensor, request, reply);
}

}  // namespace idslb
