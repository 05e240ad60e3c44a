#include "cli/packets.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <netdb.h>
#include <sys/socket.h>

#include <csignal>
#include <filesystem>
#include <iostream>
#include <ranges>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "base/time_text.hpp"
#include "cli/request.hpp"
#include "config/settings.hpp"
#include "record/query.hpp"
#include "record/recording.hpp"

namespace idslb {

namespace {

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

void require_output(const Arguments& arguments) {
    if (!arguments.has("write"))
        throw InputError("say where the packets go with -w FILE, or -w - for a pipe");
    if (arguments.get("write") == "-" && isatty(STDOUT_FILENO) != 0)
        throw InputError("packets are not for a terminal. Add: | tcpdump -nr -");
}

File open_output(const Arguments& arguments) {
    const std::string path = arguments.get("write");
    if (path == "-") return {stdout, fflush};
    File file(fdopen(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), "wb"), fclose);
    if (!file) throw InputError(fmt::format("cannot write {}: {}", path, error_text()));
    return file;
}

Nanoseconds time_of(const std::string& text, const std::string& what) {
    const auto time = parse_time(text, read_clock(CLOCK_REALTIME));
    if (!time)
        throw InputError(fmt::format(
            R"({} "{}" is not a time. Write 2026-01-31T12:00:00Z, a timestamp from eve.json, or "10m ago")",
            what, text.substr(0, 60)));
    return *time;
}

uint8_t protocol_of(const std::string& name) {
    static const std::map<std::string, uint8_t> known{
        {"icmp", 1},  {"igmp", 2}, {"ipip", 4}, {"ip-in-ip", 4},   {"tcp", 6},   {"udp", 17},
        {"ipv6", 41}, {"gre", 47}, {"esp", 50}, {"ipv6-icmp", 58}, {"sctp", 132}};
    if (known.contains(lowercase(name))) return known.at(lowercase(name));
    if (const auto number = parse_number<uint8_t>(name)) return *number;
    throw InputError(
        fmt::format("the event's protocol {} is not known. Query by its hosts instead", name.substr(0, 20)));
}

Prefix address_of(const Json& text) {
    return Prefix::parse(text.get<std::string>()).value();
}

// Without flow.start, the flow is sought in the hour before its event.
void read_event(Query& query) {
    std::string line(4 << 20, '\0');
    std::cin >> std::ws;
    line.resize(std::cin.get(line.data(), std::ssize(line)).gcount());
    const Json event =
        Json::parse(line, [](int depth, Json::parse_event_t, Json&) { return depth < 4; }, false);
    try {
        FlowPattern flow{.addresses = {address_of(event.at("src_ip")), address_of(event.at("dest_ip"))},
                         .protocol = protocol_of(event.at("proto"))};
        if (flow.protocol == IPPROTO_TCP || flow.protocol == IPPROTO_UDP || flow.protocol == IPPROTO_SCTP) {
            if (event.value("src_port", 0) != 0 || event.value("dest_port", 0) != 0)
                flow.ports = {event.at("src_port").get<uint16_t>(), event.at("dest_port").get<uint16_t>()};
        }
        query.flow = flow;
        const std::string start = event.value("/flow/start"_json_pointer, "");
        const Nanoseconds seen =
            time_of(start.empty() ? event.at("timestamp").get<std::string>() : start, "the event's time");
        query.flow_seen = seen + microsecond;
        query.from = seen - std::min(seen, start.empty()                ? 3600 * second
                                           : event.at("proto") == "TCP" ? 0
                                                                        : second);
    } catch (const InputError&) {
        throw;
    } catch (const std::exception&) {
        throw InputError(
            "--eve takes one line of eve.json on standard input, with timestamp, proto, src_ip and dest_ip");
    }
}

// A folder that cannot be listed, as on a disk that is gone, does not hide what the others hold.
std::vector<std::vector<std::string>> list_folders(const std::vector<std::string>& folders) {
    std::vector<std::vector<std::string>> lists;
    for (const std::string& folder : folders) {
        try {
            lists.push_back(Recording::list(folder));
        } catch (const InputError& error) {
            if (lists.empty() && &folder == &folders.back()) throw;
            fmt::print(stderr, "idslbctl: warning: {}. Its share of the packets is missing\n", error.what());
        }
    }
    return lists;
}

// Returns the folders, and sets the query's tunnels. A running appliance first writes out what it holds.
std::vector<std::string> find_recording(const Arguments& arguments, Query& query) {
    std::vector<std::string> folders;
    const std::optional<Settings> settings =
        arguments.has("config") ? std::optional(load_settings(arguments.get("config"))) : std::nullopt;
    if (settings && !settings->record)
        throw InputError(settings->path + " has no [record] section, so nothing was recorded");
    try {
        const Json answer = ask_appliance(appliance_name(arguments), {{"command", "sync-recording"}});
        folders = answer.value("dirs", std::vector{answer.at("dir").get<std::string>()});
        query.tunnels.depth = answer.at("tunnel_depth");
        query.tunnels.unwrap = answer.value("unwrap", 0U);
        for (const UdpTunnel& tunnel : udp_tunnels)
            answer.at(tunnel.setting()).get_to(query.tunnels.*tunnel.ports);
    } catch (const NoAppliance&) {
        if (!settings) throw;
    } catch (const std::exception& error) {
        if (!settings) throw;
        fmt::print(stderr, "idslbctl: warning: {}\n", error.what());
    }
    if (!settings) return folders;
    query.tunnels = settings->balance.tunnels;
    return settings->record->folders;
}

}  // namespace

Json query_recording(const Arguments& arguments) {
    require_output(arguments);
    if (arguments.has("eve") && arguments.words().size() > 1)
        throw InputError("give a filter or --eve, not both");
    Query query;
    query.filter = {operand_of(arguments), "the filter"};
    if (arguments.has("inner")) query.reach = PacketTest::Reach::every_layer;
    if (arguments.has("eve")) read_event(query);
    if (arguments.has("from")) query.from = time_of(arguments.get("from"), "--from");
    if (arguments.has("to")) query.to = time_of(arguments.get("to"), "--to");
    if (query.from > query.to) throw InputError("--from is later than --to");
    query.files = list_folders(find_recording(arguments, query));
    for (const std::string& path : query.files | std::views::join) {
        if (std::error_code absent; std::filesystem::equivalent(path, arguments.get("write"), absent))
            throw InputError(path + " is part of the recording. Write to another file");
    }

    File output(nullptr, fclose);
    const QueryResult result = run_query(query, [&] { return (output = open_output(arguments)).get(); });
    return {{"packets", result.packets},
            {"bytes_read", result.bytes_read},
            {"bytes_stored", result.bytes_stored}};
}

// On a signal the appliance is told to stop, and what is on its way is still written.
Json capture_live(const Arguments& arguments) {
    require_output(arguments);
    static Fd connection;
    connection = send_request(
        appliance_name(arguments),
        {{"command", "capture"}, {"operand", operand_of(arguments)}, {"inner", arguments.has("inner")}}, 0);
    if (char first = 0; recv(connection.get(), &first, 1, MSG_PEEK) != 1 || first == '{')
        return read_reply(connection, 0);
    for (const int number : {SIGINT, SIGTERM})
        std::signal(number, [](int) { shutdown(connection.get(), SHUT_RD); });

    const File output = open_output(arguments);
    std::vector<uint8_t> buffer(1 << 20);
    uint64_t packets = 0;
    size_t held = 0;
    for (ssize_t size = 0; (size = recv(connection.get(), &buffer[held], buffer.size() - held, 0)) > 0;) {
        Bytes rest(buffer.data(), held + static_cast<size_t>(size));
        for (Bytes block = pcapng::take_block(rest); !block.empty(); block = pcapng::take_block(rest))
            packets += pcapng::read_packet(block) ? 1 : 0;
        const auto whole = static_cast<size_t>(rest.data() - buffer.data());
        if (fwrite(buffer.data(), 1, whole, output.get()) != whole || fflush(output.get()) != 0)
            throw_errno("cannot write the packets");
        std::memmove(buffer.data(), rest.data(), held = rest.size());
    }
    return {{"packets", packets}};
}

}  // namespace idslb
