#include "daemon/workers/datapath_slots.hpp"

#include "base/log.hpp"
#include "daemon/workers/welcome.hpp"

namespace idslb {
namespace {

// Only a TCP connection needs its worker. One that has closed, or had no answer, gets a moment
// for its last packets.
bool needs_its_worker(const ScannedFlow& scanned) {
    const Flow& flow = scanned.flow;
    return scanned.has_its_worker && flow.key.is_tcp() &&
           ((!flow.connection.is_over() && flow.connection.is_answered()) || scanned.idle_seconds < 2);
}

}  // namespace

void DatapathSlots::count_connections(std::function<void(const ConnectionCounts&)> done) {
    const auto counts = std::make_shared<ConnectionCounts>();
    const auto count_flow = [counts](const ScannedFlow& scanned) {
        if (needs_its_worker(scanned)) ++(*counts)[scanned.flow.slot];
        return false;
    };
    scanner_.start(
        {.visit = count_flow, .done = [counts, done = std::move(done)](uint64_t) { done(*counts); }});
}

idslb_welcome DatapathSlots::prepare(unsigned instance, const Slots& slots) {
    for (const uint8_t slot : slots) datapath_.prepare_slot(slot);
    const SnapshotSources& sources = publisher_.sources();
    idslb_welcome welcome = make_welcome(sources.settings, sources.plan, sources.queues, instance, slots);
    welcome.shared = datapath_.shared().header();
    eal_prefix_.copy(welcome.file_prefix, sizeof welcome.file_prefix - 1);
    return welcome;
}

void DatapathSlots::follow(unsigned instance, const idslb_report& readiness) {
    publisher_.set_worker_timeouts(readiness.timeouts);
    const SnapshotSources& sources = publisher_.sources();
    const bool tracks_vlans = readiness.tracks_vlans != 0 && !sources.settings.removes_duplicates();
    if (tracks_vlans == sources.tracks_vlans) return;
    // A change of the flow key loses entries, so it is made only while no worker depends on them.
    const auto is_in_use = [](const SlotStats& slot) { return slot.open || slot.frozen; };
    if (std::ranges::none_of(read(), is_in_use)) return publisher_.set_vlan_tracking(tracks_vlans);
    log::warning(
        "instance {} has another vlan.use-for-tracking than the appliance follows. Restart the appliance",
        instance);
}

void DatapathSlots::open(uint8_t slot) {
    generation_ = generation_ % Flow::max_generation + 1;
    datapath_.open_slot(slot, generation_);
}

}  // namespace idslb
