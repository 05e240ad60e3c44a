#include "daemon/commands/config_commands.hpp"

#include "base/json.hpp"
#include "config/changes.hpp"
#include "daemon/suricata/suricata_process.hpp"

namespace idslb {

void add_config_commands(CommandTable& table, const Settings& settings, const WorkerManager& workers,
                         Background& background) {
    table.add("compare-config", [&](const Json& request, const ControlServer::Reply& reply) {
        // The text is read as if it stood in the running file's place, as it will for the reload.
        Settings next = parse_settings(request.at("text").get<std::string>(), settings.path);
        std::vector<std::string> kept = keep_fixed_settings(settings, next);
        workers.check_change(next);
        std::ranges::copy(workers.lacking_room_for(next.suricata), std::back_inserter(kept));
        reply.in_background(background, [suricata = next.suricata, kept] {
            if (suricata.launch) SuricataProcess::check_installed(suricata);
            return Json{{"needs_restart", kept}};
        });
    });
}

}  // namespace idslb
