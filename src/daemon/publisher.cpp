#include "daemon/publisher.hpp"

namespace idslb {

void Publisher::set_rules(RulesInForce rules) {
    sources_.rules = std::move(rules);
    publish();
}

void Publisher::set_slots(std::vector<uint8_t> slots) {
    sources_.workers = place_workers(std::move(slots), sources_.queues, sources_.settings.balance.key,
                                     sources_.first_workers);
    publish();
}

void Publisher::set_worker_timeouts(const idslb_flow_timeouts& timeouts) {
    if (std::memcmp(&timeouts, &sources_.worker_timeouts, sizeof timeouts) == 0) return;
    sources_.worker_timeouts = timeouts;
    publish();
}

void Publisher::set_vlan_tracking(bool tracks) {
    sources_.tracks_vlans = tracks;
    if (sources_.adopt_until != 0)
        sources_.adopt_until = monotonic_time() + sources_.settings.failure.adopt_window;
    publish();
}

void Publisher::set_earlier_verdicts(std::shared_ptr<const EarlierVerdicts> verdicts) {
    sources_.earlier_verdicts = std::move(verdicts);
    publish();
}

void Publisher::start_adopting() {
    if (sources_.settings.failure.adopt_window == 0) return;
    sources_.adopt_until = monotonic_time() + sources_.settings.failure.adopt_window;
    publish();
}

}  // namespace idslb
