#include "daemon/commands/commands.hpp"

#include <numeric>

#include "api/commands.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/time_text.hpp"
#include "base/units.hpp"
#include "daemon/commands/drop_listing.hpp"
#include "daemon/commands/flow_listing.hpp"
#include "daemon/commands/listing_names.hpp"
#include "daemon/commands/order_commands.hpp"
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

// libpcap takes seconds over a filter of hundreds of hosts, so another thread compiles it.
void with_filter(Appliance& appliance, const Json& request, const Reply& reply,
                 std::function<void(const std::optional<Filter>&)> go_on) {
    if (operand_of(request).empty()) return go_on(std::nullopt);
    const auto filter = std::make_shared<std::optional<Filter>>();
    appliance.background.run_command(
        [filter, text = operand_of(request)] { filter->emplace(ConfigString{text, "the filter"}); },
        [filter, go_on = std::move(go_on)] { go_on(*filter); },
        [reply](const std::exception& error) { reply(ControlServer::failure(error)); });
}

template <FlowWeight by>
void flows(Appliance& appliance, const Json& request, const Reply& reply) {
    const size_t limit = limit_of(request);
    with_filter(appliance, request, reply, [&appliance, limit, reply](const std::optional<Filter>& filter) {
        list_flows(appliance, filter, limit, by, reply);
    });
}

void drops(Appliance& appliance, const Json& request, const Reply& reply) {
    const auto since = request.contains("since")
                           ? parse_time(request["since"].get<std::string>(), read_clock(CLOCK_REALTIME))
                           : 0;
    if (!since) throw InputError("--since takes a time such as 10m, or 2026-01-31T12:00:00Z");
    const size_t limit = limit_of(request);
    with_filter(appliance, request, reply,
                [&appliance, since = *since, limit, reply](const std::optional<Filter>& filter) {
                    list_drops(appliance, filter, since, limit, reply);
                });
}

void trace(Appliance& appliance, const Json& request, const Reply& reply) {
    if (operand_of(request).empty()) throw InputError("the filter cannot be used: it is blank");
    const auto limit = parse_number<size_t>(request.value("limit", "100"));
    if (!limit || *limit == 0 || *limit > Trace::max_packets)
        throw InputError(fmt::format("--limit must be 1 to {}", Trace::max_packets));
    const Nanoseconds time = duration_of(request, "for").value_or(Trace::default_time);
    if (time > Trace::max_time) throw InputError("--for can be up to " + format_duration(Trace::max_time));
    with_filter(appliance, request, reply,
                [&appliance, limit, time, reply](const std::optional<Filter>& filter) {
                    appliance.trace.start(
                        *filter, *limit, time, [&appliance] { return ListingNames(appliance); }, reply);
                });
}

void reopen_logs(Appliance& appliance, const Json&, const Reply& reply) {
    reply({{"processes", appliance.registry.order_reopening()}});
}

template <Action action>
void order(Appliance& appliance, const Json& request, const Reply& reply) {
    if (action == Action::block) require_ips(appliance);
    if (operand_of(request).empty()) throw InputError("the filter cannot be used: it is blank");
    const auto time = duration_of(request, "for");
    with_filter(appliance, request, reply, [&appliance, time, reply](const std::optional<Filter>& filter) {
        command_flows(appliance, action, *filter, time, reply);
    });
}

void orders(Appliance& appliance, const Json& request, const Reply& reply) {
    list_orders(appliance, request.contains("limit") ? limit_of(request) : SIZE_MAX, reply);
}

void reload_rules(Appliance& appliance, const Json&, const Reply& reply) {
    appliance.rule_reload.start(reply);
    appliance.yaml.read_again();
}

void enforce(Appliance& appliance, const Json& request, const Reply& reply) {
    const std::string word = lowercase(operand_of(request));
    if (word != "on" && word != "off") throw InputError("enforce takes off or on");
    if (!appliance.settings.is_inline())
        require_ips(appliance);  // in inline-ids, it is for the change to ips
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
    appliance.rolling_restart.restart(instances,
                                      duration_of(request, "drain").value_or(RollingRestart::default_drain),
                                      RollingRestart::Done::when_drained, reply);
    appliance.yaml.read_again();
}

void capture(Appliance& appliance, const Json& request, const Reply& reply) {
    const auto reach =
        request.value("inner", false) ? PacketTest::Reach::every_layer : PacketTest::Reach::as_tcpdump;
    const auto test = std::make_shared<std::unique_ptr<PacketTest>>();
    const auto compile = [test, reach, text = operand_of(request),
                          tunnels = appliance.settings.balance.tunnels] {
        *test = std::make_unique<PacketTest>(ConfigString{text, "the filter"}, reach, tunnels);
    };
    const auto start = [&live = appliance.datapath.copies().live(), test, reply] {
        if (live.viewers() == LiveCapture::max_viewers)
            throw std::runtime_error(fmt::format("{} captures are running already", live.viewers()));
        live.add_viewer(reply.exchange->take_socket(), std::move(**test));
    };
    appliance.background.run_command(
        compile, start, [reply](const std::exception& error) { reply(ControlServer::failure(error)); });
}

// First the recorder must have taken what has settled, and then the disk must have it.
void sync_recording(Appliance& appliance, const Json&, const Reply& reply) {
    struct Sync {
        const Copier* copier;
        uint64_t rounds;
        uint64_t request = 0;
    };
    std::vector<Sync> syncs;
    for (const auto& copier : appliance.datapath.copies().recorders())
        syncs.push_back({copier.get(), copier->rounds()});
    if (syncs.empty() || !appliance.settings.record)
        throw InputError("this appliance records nothing. Add a [record] section to its config");
    const std::vector<std::string>& folders = appliance.settings.record->folders;
    const TunnelSettings& tunnels = appliance.settings.balance.tunnels;
    Json answer{{"dir", folders.front()},
                {"dirs", folders},
                {"tunnel_depth", tunnels.depth},
                {"unwrap", tunnels.unwrap}};
    for (const UdpTunnel& tunnel : udp_tunnels) answer[tunnel.setting()] = tunnels.*tunnel.ports;
    const auto call = appliance.pending_replies.emplace(appliance.pending_replies.end());
    *call = appliance.loop.every(millisecond, [=, &appliance, start = monotonic_time()]() mutable {
        const Nanoseconds waited = monotonic_time() - start;
        bool synced = true;
        for (auto& [copier, rounds, request] : syncs) {
            Recorder& recorder = Copies::recorder_of(*copier);
            if (request == 0 && (copier->rounds() > rounds + 1 || waited > 100 * millisecond))
                request = recorder.request_sync();
            synced &= request != 0 && recorder.has_synced(request);
        }
        if (!synced && waited < 5 * second) return;
        reply(synced
                  ? answer
                  : ControlServer::failure(
                        "the recorder did not reach the disk in 5 s, so the latest packets may be missing"));
        appliance.pending_replies.erase(call);
    });
}

using Handler = void (*)(Appliance&, const Json&, const Reply&);

Handler handler_of(std::string_view name) {
    static const std::map<std::string_view, Handler> handlers{
        {"status",
         [](Appliance& appliance, const Json&, const Reply& reply) { reply(make_status(appliance)); }},
        {"health", [](Appliance& appliance, const Json&,
                      const Reply& reply) { reply(appliance.health.describe(appliance.datapath.read())); }},
        {"flows", flows<FlowWeight::bytes>},
        {"flow-rates", flows<FlowWeight::rate>},
        {"orders", orders},
        {"unblock", [](Appliance& appliance, const Json& request,
                       const Reply& reply) { unblock(appliance, operand_of(request), reply); }},
        {"note-suricatasc", [](Appliance&, const Json&, const Reply& reply) { reply(Json::object()); }},
        {"drops", drops},
        {"trace", trace},
        {"reopen-logs", reopen_logs},
        {"capture", capture},
        {"sync-recording", sync_recording},
        {"bypass", order<Action::bypass>},
        {"block", order<Action::block>},
        {"release", order<Action::release>},
        {"enforce", enforce},
        {"reload",
         [](Appliance& appliance, const Json&, const Reply& reply) { appliance.reloader.reload(reply); }},
        {"reload-rules", reload_rules},
        {"restart-workers", restart_workers},
    };
    return handlers.contains(name) ? handlers.at(name) : nullptr;
}

}  // namespace

void run_command(Appliance& appliance, const Json& request, const Reply& reply) {
    const std::string name = request.at("command");
    const CommandInfo* command = find_command(name);
    const Handler handler = handler_of(name);
    if (command == nullptr || handler == nullptr)
        throw InputError("this appliance has no command \"" + name.substr(0, 64) + "\"");
    if (command->effect == CommandInfo::changes &&
        (appliance.stopping || appliance.datapath.queue_map().replay))
        throw std::runtime_error("the appliance is stopping, or replays a file");
    if (command->effect == CommandInfo::looks) return handler(appliance, request, reply);

    appliance.event_log.note_command(request, "idslbctl",
                                     reply.exchange ? reply.exchange->sender() : std::nullopt);
    const Reply logged{reply.exchange, [&log = appliance.event_log, name](const Json& answer) {
                           if (answer.contains("error")) log.note_failure(name, answer["error"]);
                       }};
    try {
        handler(appliance, request, logged);
    } catch (const std::exception& error) {
        appliance.event_log.note_failure(name, error.what());
        throw;
    }
}

}  // namespace idslb
