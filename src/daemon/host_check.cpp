#include "daemon/host_check.hpp"

#include <filesystem>

#include "api/protocol.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "daemon/commands/control_server.hpp"
#include "daemon/config_check.hpp"
#include "daemon/stats/exporters.hpp"
#include "daemon/suricata/suricata_process.hpp"
#include "dpdk/port_factory.hpp"
#include "dpdk/wire_ports.hpp"
#include "wire/lasting_wire.hpp"

namespace idslb {
namespace {

// The start opens the file, which would make it.
void check_place_of_event_log(const std::string& path) {
    namespace fs = std::filesystem;
    if (path.empty()) return;
    std::error_code unreadable;  // by this user, which says nothing of root
    const fs::path folder = fs::absolute(path).parent_path();
    if (fs::status(folder, unreadable).type() == fs::file_type::not_found)
        throw InputError(
            fmt::format("cannot write {}: there is no folder {}. Check log.events", path, folder.string()));
    const fs::file_status file = fs::symlink_status(path, unreadable);
    if (fs::is_directory(file) || fs::is_symlink(file))
        throw InputError(fmt::format("cannot write {}: it is a folder or a link. Check log.events", path));
}

// A running appliance has the address itself, and other users may not take a low port.
void check_metrics_address(const Settings& settings) {
    if (geteuid() == 0 && !std::filesystem::exists(control_socket_path(settings.name)))
        Exporters::listen(settings.metrics);
}

// Only root may ask nftables.
void check_kernel_forwarding(const Settings& settings) {
    if (!settings.failure.kernel_forwards) return;
    const std::vector<PortSettings> sides = kernel_sides_of(settings);
    if (geteuid() != 0) return;
    Nftables nft;
    forwarders_of(nft, wire_ports_of(sides));
}

}  // namespace

Json check_host(const Settings& settings) {
    Json problems = Json::array();
    const auto check = [&problems](const char* name, const auto& action) {
        try {
            action();
        } catch (const std::runtime_error& error) {
            problems.push_back({{"check", name}, {"problem", error.what()}});
        }
    };
    check("config", [&] { check_ports_and_rules(settings); });
    check("config", [&] { check_place_of_event_log(settings.event_log); });
    check("config", [&] { ControlServer::check_groups(settings); });
    check("metrics", [&] { check_metrics_address(settings); });
    check("device", [&] { check_devices(settings); });
    check("device", [&] { check_kernel_forwarding(settings); });
    if (settings.suricata.launch)
        check("suricata", [&] { SuricataProcess::check_installed(settings.suricata); });
    return problems;
}

}  // namespace idslb
