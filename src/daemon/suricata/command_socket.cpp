#include "daemon/suricata/command_socket.hpp"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>

#include <filesystem>

#include "api/suricata_answers.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/unix_socket.hpp"
#include "config/suricata_options.hpp"
#include "daemon/stats/port_losses.hpp"

namespace idslb {
namespace {

constexpr size_t max_suricata_request = 4094;  // Suricata's own limit
constexpr unsigned answer_seconds = 120;
constexpr const char* process_is_starting = "a Suricata process is starting. Try again when it is ready";

// Some clients end no message with a line break.
size_t size_of_message(const std::string& text) {
    return Json::accept(text) ? text.size() : text.find('\n', text.find_first_not_of("\r\n"));
}

Json converse(const Fd& socket, const Json& request) {
    std::string text = to_text(request, -1);
    if (send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL) != std::ssize(text)) return {};
    text.clear();
    std::array<char, 65536> block{};
    while (!text.ends_with('\n')) {
        const ssize_t size = TEMP_FAILURE_RETRY(recv(socket.get(), block.data(), block.size(), 0));
        if (size <= 0) break;
        text.append(block.data(), static_cast<size_t>(size));
    }
    return Json::parse(text, nullptr, false);
}

Json ask_process(const std::string& path, unsigned instance, const Json& request) {
    const Fd socket = connect_unix(path, SOCK_STREAM, answer_seconds);
    const Json answer =
        socket && converse(socket, {{"version", "0.2"}}).is_object() ? converse(socket, request) : Json();
    return answer.is_object()
               ? answer
               : suricata_answer(
                     false, fmt::format("instance {} did not answer. Are the arguments right?", instance));
}

bool only_looks(const std::string& command) {
    constexpr auto words =
        std::to_array<std::string_view>({"stat", "list", "show", "lookup", "counters", "conf-get", "-mode",
                                         "-time", "uptime", "version", "help", "failed-rules"});
    return std::ranges::any_of(
        words, [&](std::string_view word) { return command.find(word) != std::string::npos; });
}

// Suricata knows only links, but a site's scripts ask for an interface.
std::optional<Json> stats_of_port(const Settings& settings, Datapath& datapath, const Json& request) {
    const Json::json_pointer argument("/arguments/iface");
    if (request["command"] != "iface-stat" || !request.contains(argument) || !request[argument].is_string())
        return std::nullopt;
    const std::string name = request[argument];
    const auto port = std::ranges::find_if(settings.ports, [&name](const PortSettings& each) {
        return each.name == name || each.device == name;
    });
    if (port == settings.ports.end() || std::ranges::count(settings.links, name) != 0) return std::nullopt;
    const size_t index = port - settings.ports.begin();
    const uint64_t missed = lost_before_inspection(datapath.queue_map().devices[index]->counters());
    return suricata_answer(true, {{"pkts", datapath.read().counters.received[index] + missed},
                                  {"invalid-checksums", 0},
                                  {"drop", missed},
                                  {"bypassed", 0}});
}

}  // namespace

void CommandSocket::serve_at(const std::string& path) {
    if (path == path_ || !may_open_) return;
    close();
    if (path.empty()) return;
    try {
        open(path);
    } catch (const std::exception& error) {
        log::warning(
            "suricatasc will not reach this appliance: {}. Mend that and reload, or use idslbctl suricatasc",
            error.what());
    }
}

void CommandSocket::close_for_good() {
    may_open_ = false;
    close();
}

void CommandSocket::open(const std::string& path) {
    namespace fs = std::filesystem;
    if (const auto other = parts_.folder.claim(path)) {
        return log::info("the appliance \"{}\" has {} already. Use idslbctl suricatasc for this one", *other,
                         path);
    }
    if (fs::exists(fs::symlink_status(path)) && !fs::is_socket(path))
        throw InputError(path + " is not a socket");
    if (connect_unix(path, SOCK_STREAM, 1) || errno == EAGAIN)
        throw InputError("another Suricata listens on " + path);
    fs::create_directories(fs::path(path).parent_path());
    Fd listener = listen_unix(path, SOCK_STREAM);
    // Open to the same users as Suricata's own would be.
    const std::string& name = parts_.settings.suricata.user;
    const passwd* user = name.empty() ? nullptr : getpwnam(name.c_str());
    const std::string group_name = value_of_option(parts_.settings.suricata.args, "--group");
    const group* chosen = group_name.empty() ? nullptr : getgrnam(group_name.c_str());
    if (fchmodat(AT_FDCWD, path.c_str(), 0660, AT_SYMLINK_NOFOLLOW) != 0 ||
        (user != nullptr &&
         lchown(path.c_str(), user->pw_uid, chosen != nullptr ? chosen->gr_gid : user->pw_gid) != 0))
        throw_errno("cannot set the owner of " + path);
    server_ = std::make_shared<SocketServer>(
        parts_.loop, std::move(listener), size_of_message, max_suricata_request,
        [this](const std::string& text, SocketServer::Exchange exchange) { take(text, exchange); });
    path_ = path;
}

void CommandSocket::close() {
    if (server_) unlink(path_.c_str());
    server_.reset();
    path_.clear();
}

void CommandSocket::take(const std::string& text, SocketServer::Exchange exchange) {
    const Json request = text.size() <= max_suricata_request ? Json::parse(text, nullptr, false) : Json();
    const Answer answer = [exchange, server = std::weak_ptr(server_)](const Json& document) {
        if (!server.expired()) exchange.answer_and_await_more(to_text(document, -1));
    };
    if (request.contains("version") && !request.contains("command")) return answer({{"return", "OK"}});
    if (!request.contains("command") || !request["command"].is_string()) {
        return exchange.answer(to_text(
            suricata_answer(false, fmt::format("a request is a JSON object with a command, of up to {} bytes",
                                               max_suricata_request)),
            -1));
    }
    if (!only_looks(request["command"]))
        parts_.event_log.note_command(request, "suricatasc", exchange.sender());
    try {
        carry_out(request, answer);
    } catch (const std::exception& error) {
        answer(suricata_answer(false, error.what()));
    }
}

void CommandSocket::carry_out(const Json& request, const Answer& answer) {
    const std::string command = request["command"];
    if (command == "shutdown")
        throw InputError(
            "Suricata runs under dpdk-ids-lb. Stop that service, or run: idslbctl restart-workers");
    if (command == "reload-rules" || command == "ruleset-reload-rules") return reload_rules(true, answer);
    if (command == "ruleset-reload-nonblocking") return reload_rules(false, answer);
    if (TenantBook::is_changed_by(request)) return change_tenants(request, answer);
    if (const auto stats = stats_of_port(parts_.settings, parts_.datapath, request)) return answer(*stats);
    pass_on(request, answer);
}

// A process learns of the tenants when it is launched, so one that is starting would miss the change.
void CommandSocket::change_tenants(const Json& request, const Answer& answer) {
    const auto is_starting = [&workers = parts_.workers] {
        return !workers.registry().all_ready() || workers.rolling_restart().is_starting();
    };
    const auto newest = [&processes = parts_.workers.registry().processes()] {
        return processes.empty() ? 0 : processes.back().serial;
    };
    if (!TenantBook::is_changed_by(request)) throw InputError("this is no command for tenants");
    if (is_starting()) throw std::runtime_error(process_is_starting);
    if (parts_.workers.is_reloading_rules()) throw std::runtime_error("Reload already in progress");
    pass_on(request, [=, &tenants = parts_.tenants, before = newest()](const Json& result) {
        if (result.value("return", "") != "OK") return answer(result);
        tenants.note(request);
        if (!is_starting() && newest() <= before) return answer(result);
        answer(suricata_answer(false,
                               "a Suricata process started meanwhile, and lacks the change. Run: "
                               "idslbctl restart-workers"));
    });
}

void CommandSocket::reload_rules(bool waits, const Answer& answer) {
    // Scripts look for Suricata's own words.
    if (parts_.workers.is_reloading_rules()) throw std::runtime_error("Reload already in progress");
    parts_.workers.reload_rules([waits, answer](const Json& result) {
        if (waits) answer(suricata_answer(!result.contains("error"), result.value("error", "done")));
    });
    if (!waits) answer(suricata_answer(true, "done"));
}

void CommandSocket::pass_on(const Json& request, const Answer& answer) {
    const std::string command = request["command"];
    std::vector<std::pair<std::string, unsigned>> targets;
    for (const WorkerRole role : {WorkerRole::current, WorkerRole::draining}) {
        for (const WorkerRegistry::Process& process : parts_.workers.registry().processes()) {
            // Suricata dumps in place, and the new process would load a part of each set.
            if (command == "dataset-dump" && process.has(WorkerState::starting))
                throw std::runtime_error(process_is_starting);
            if (process.role != role || !process.is_ready() || process.dismissed) continue;
            if (process.has(WorkerState::frozen))
                throw std::runtime_error(fmt::format("instance {} is frozen", process.instance));
            targets.emplace_back(parts_.workers.supervisor().socket_of_process(process.pid),
                                 process.instance);
        }
    }
    // Each has the whole of every dataset, and they write the same files.
    if (command == "dataset-dump" && !targets.empty()) targets.resize(1);
    const auto merged = std::make_shared<Json>();
    parts_.asking.run_command(
        [merged, targets, request, command] {
            std::vector<Json> answers;
            answers.reserve(targets.size());
            for (const auto& [path, instance] : targets)
                answers.push_back(ask_process(path, instance, request));
            *merged = merge_answers(command, answers);
        },
        [merged, answer] { answer(*merged); },
        [answer](const std::exception& error) { answer(suricata_answer(false, error.what())); });
}

}  // namespace idslb
