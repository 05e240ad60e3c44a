#include "wire/lasting_wire.hpp"

#include <fmt/core.h>

#include <set>

#include "base/json.hpp"
#include "wire/interface_knobs.hpp"

namespace idslb {
namespace {

uint64_t packets_in(const std::vector<WireTable::Crossed>& counts) {
    uint64_t packets = 0;
    for (const WireTable::Crossed& count : counts) packets += count.packets;
    return packets;
}

double in_seconds(Nanoseconds time) {
    return static_cast<double>(time / millisecond) / 1000;  // NOLINT(bugprone-integer-division)
}

}  // namespace

std::string describe_uninspected(std::optional<Nanoseconds> time,
                                 const std::vector<WireTable::Crossed>& counts) {
    return fmt::format("{}, and {} packets crossed",
                       time ? fmt::format("{:.1f} s", in_seconds(*time)) : "an unknown time",
                       packets_in(counts));
}

std::vector<std::string> forwarders_of(Nftables& nft, const std::vector<WirePort>& ports) {
    std::set<std::string> names;
    for (const Json& chain : nft.ask("list chains netdev", "chain")) {
        const std::string table = chain.at("table");
        const Json device = chain.value("dev", Json());
        const auto is_hooked = [&device](const WirePort& port) {
            return device == port.interface || device == Json::array({port.interface});
        };
        if (table.starts_with(WireTable::lasting_prefix) && std::ranges::any_of(ports, is_hooked))
            names.insert(table.substr(WireTable::lasting_prefix.size()));
    }
    std::erase_if(names, [](const std::string& name) { return !is_plain_name(name); });
    return {names.begin(), names.end()};
}

bool cut_wire(Nftables& nft, const std::string& appliance) {
    WireNotes notes(appliance);
    WireTable table(nft, appliance, true);
    const bool has_table = table.read_counts().has_value();
    // Notes from elsewhere tell of other interfaces, whatever their names.
    const bool has_notes = notes.exist() && notes.are_from_here();
    // The mark comes first, or a running appliance would make the table again.
    if (has_notes) notes.note_cut(true);
    table.remove();
    if (has_notes && notes.try_lock()) {
        InterfaceKnobs::restore_all(notes.path());
        notes.forget_time();
    }
    return has_table;
}

Json health_of_wire(const std::string& appliance) {
    const WireNotes notes(appliance);
    if (!notes.exist()) return {};
    const auto report = [&appliance](const char* state, const std::string& problem) {
        return Json{
            {"state", state},
            {"problems", {fmt::format("no appliance named \"{}\" is running, {}", appliance, problem)}}};
    };
    if (notes.is_cut()) return report("failed", "and the wire was cut by: idslbctl wire cut");
    if (!notes.are_from_here() || geteuid() != 0)
        return report("failed", "and only root in its network namespace can see whether the kernel forwards");
    Nftables nft;
    const auto counts = WireTable(nft, appliance, true).read_counts();
    if (!counts)
        return report("failed", "and the kernel's table is gone, so the wire is cut. Start the appliance");
    const auto time = notes.time_uninspected();
    Json health = report("degraded", "so the kernel has forwarded without inspection for " +
                                         describe_uninspected(time, *counts));
    health["uninspected"] = {{"seconds", time ? Json(in_seconds(*time)) : Json()},
                             {"packets", packets_in(*counts)}};
    return health;
}

}  // namespace idslb
