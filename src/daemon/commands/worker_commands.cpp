#include "daemon/commands/worker_commands.hpp"

#include <numeric>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "daemon/commands/requests.hpp"

namespace idslb {
namespace {

std::vector<unsigned> instances_to_restart(const Json& request, const SuricataSettings& suricata) {
    if (!suricata.launch)
        throw InputError("with suricata.launch = false, restarting workers is up to whoever starts them");
    if (operand_of(request).empty()) {
        std::vector<unsigned> all(suricata.instances);
        std::iota(all.begin(), all.end(), 0);
        return all;
    }
    const auto chosen = parse_number<unsigned>(operand_of(request));
    if (!chosen || *chosen >= suricata.instances)
        throw InputError(fmt::format("the instances are 0 to {}", suricata.instances - 1));
    return {*chosen};
}

}  // namespace

void add_worker_commands(CommandTable& table, const Settings& settings, WorkerManager& workers) {
    table.add("restart-workers", [&settings, &workers](const Json& request, const Reply& reply) {
        const std::vector<unsigned> instances = instances_to_restart(request, settings.suricata);
        const Nanoseconds drain = duration_of(request, "drain").value_or(RollingRestart::default_drain);
        workers.restart(instances, drain, reply);
    });
    table.add("reload-rules", [&workers](const Json&, const Reply& reply) { workers.reload_rules(reply); });
    table.add("reopen-logs",
              [&workers](const Json&, const Reply& reply) { reply({{"processes", workers.reopen_logs()}}); });
}

}  // namespace idslb
