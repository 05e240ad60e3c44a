#include "daemon/workers/welcome.hpp"

#include <algorithm>

#include "idslb/client.h"

namespace idslb {
namespace {

static_assert(max_workers == IDSLB_MAX_THREADS && max_ports == IDSLB_MAX_LINKS);
static_assert(static_cast<int>(Mode::ips) == IDSLB_MODE_IPS && static_cast<int>(Mode::ids) == IDSLB_MODE_IDS);

void add_cpus(idslb_cpu_set& set, const std::vector<unsigned>& cpus) {
    for (const unsigned cpu : cpus) set.bits[cpu / 64] |= 1ULL << (cpu % 64);
}

}  // namespace

idslb_welcome make_welcome(const Settings& settings, const CorePlan& plan, const QueuePlan& queues,
                           unsigned instance, const std::vector<uint8_t>& slots) {
    idslb_welcome welcome{};
    welcome.preamble = idslb_own_preamble();
    welcome.instance = instance;
    welcome.instance_count = settings.suricata.instances;
    welcome.thread_count = static_cast<uint32_t>(slots.size());
    std::ranges::copy(slots, welcome.seats);
    welcome.mode = static_cast<uint32_t>(settings.mode);
    welcome.flags = queues.dates_packets ? IDSLB_REPLAY : IDSLB_NAMES_PORTS;
    if (settings.removes_duplicates()) welcome.flags |= IDSLB_IGNORE_VLANS;
    if (settings.suricata.shares_logs()) welcome.flags |= IDSLB_SHARED_LOGS;
    if (settings.suricata.fast_lane != FastLane::off) welcome.flags |= IDSLB_FAST_LANE;
    if (settings.suricata.fast_lane == FastLane::verify) welcome.flags |= IDSLB_VERIFY_LANE;
    if (!settings.suricata.fast_lane) welcome.flags |= IDSLB_LANE_BY_DEFAULT;
    const auto is_crowded = [&plan](const ThreadPlan& thread) { return plan.has_worker_on(thread.cpu); };
    if (!queues.is_paced && std::ranges::all_of(plan.threads, is_crowded)) welcome.flags |= IDSLB_CROWDED;
    if (settings.suricata.launch && queues.is_on_a_wire) welcome.flags |= IDSLB_SUPERVISED;
    if (plan.workers_have_own_cpus && settings.cores.busy_poll &&
        settings.suricata.workers() <= plan.workers.size())
        welcome.flags |= IDSLB_OWN_CPUS;
    for (const std::string& link : settings.links)
        link.copy(welcome.link_names[welcome.link_count++], IDSLB_NAME_SIZE - 1);
    for (unsigned thread = 0; thread < welcome.thread_count; ++thread) {
        add_cpus(welcome.thread_cpus[thread],
                 plan.workers[(size_t{instance} * welcome.thread_count + thread) % plan.workers.size()]);
    }
    add_cpus(welcome.other_cpus, plan.control);
    return welcome;
}

}  // namespace idslb
