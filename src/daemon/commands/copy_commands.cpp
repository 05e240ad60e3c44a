#include "daemon/commands/copy_commands.hpp"

#include "base/error.hpp"
#include "base/json.hpp"

namespace idslb {

CopyCommands::CopyCommands(CommandTable& table, EventLoop& loop, const Settings& settings, Copies& copies,
                           Background& background)
    : loop_(loop), settings_(settings), copies_(copies), background_(background) {
    table.add("capture", [this](const Json& request, const Reply& reply) { capture(request, reply); });
    table.add("sync-recording", [this](const Json&, const Reply& reply) { sync_recording(reply); });
}

void CopyCommands::capture(const Json& request, const Reply& reply) {
    const auto reach =
        request.value("inner", false) ? PacketTest::Reach::every_layer : PacketTest::Reach::as_tcpdump;
    const auto test = std::make_shared<std::unique_ptr<PacketTest>>();
    const auto compile = [test, reach, text = operand_of(request), tunnels = settings_.balance.tunnels] {
        *test = std::make_unique<PacketTest>(ConfigString{text, "the filter"}, reach, tunnels);
    };
    const auto start = [&live = copies_.live(), test, reply] {
        if (live.viewers() == LiveCapture::max_viewers)
            throw std::runtime_error(fmt::format("{} captures are running already", live.viewers()));
        live.add_viewer(reply.exchange->take_socket(), std::move(**test));
    };
    background_.run_command(compile, start,
                            [reply](const std::exception& error) { reply(ControlServer::failure(error)); });
}

void CopyCommands::sync_recording(const Reply& reply) {
    std::vector<FolderSync> folders;
    for (const auto& copier : copies_.recorders()) folders.push_back({copier, copier->rounds()});
    if (folders.empty() || !settings_.record)
        throw InputError("this appliance records nothing. Add a [record] section to its config");
    syncs_.push_back({std::move(folders), monotonic_time(), reply});
    if (syncing_) return;
    syncing_ = loop_.every(millisecond, [this] {
        syncs_.remove_if([this](Sync& sync) { return advance(sync); });
        if (syncs_.empty()) syncing_.reset();
    });
}

// First the recorder must have taken what has settled, and then the disk must have it.
// Returns whether the client has had its answer.
bool CopyCommands::advance(Sync& sync) const {
    const Nanoseconds waited = monotonic_time() - sync.started;
    const std::vector<std::shared_ptr<Copier>> recorders = copies_.recorders();
    bool is_synced = true;
    for (FolderSync& folder : sync.folders) {
        // One that was replaced is being ended on another thread, so it must not even be held here.
        const auto found = std::ranges::find_if(recorders, [&folder](const auto& each) {
            return !each.owner_before(folder.copier) && !folder.copier.owner_before(each);
        });
        if (found == recorders.end() || !settings_.record) {
            sync.reply(ControlServer::failure("a reload has changed the recorder meanwhile. Try again"));
            return true;
        }
        const Copier& copier = **found;
        Recorder& recorder = Copies::recorder_of(copier);
        const bool has_caught_up = copier.rounds() > folder.rounds_before + 1 || waited > 100 * millisecond;
        if (folder.request == 0 && has_caught_up) folder.request = recorder.request_sync();
        if (folder.request == 0 || !recorder.has_synced(folder.request)) is_synced = false;
    }
    if (is_synced) {
        sync.reply(describe_recording());
        return true;
    }
    if (waited < 5 * second) return false;
    sync.reply(ControlServer::failure(
        "the recorder did not reach the disk in 5 s, so the latest packets may be missing"));
    return true;
}

Json CopyCommands::describe_recording() const {
    const std::vector<std::string>& folders = settings_.record->folders;
    const TunnelSettings& tunnels = settings_.balance.tunnels;
    Json answer{{"dir", folders.front()},
                {"dirs", folders},
                {"tunnel_depth", tunnels.depth},
                {"unwrap", tunnels.unwrap}};
    for (const UdpTunnel& tunnel : udp_tunnels) answer[tunnel.setting()] = tunnels.*tunnel.ports;
    return answer;
}

}  // namespace idslb
