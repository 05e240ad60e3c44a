// The doctor's checks of the CPUs that poll and inspect.

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "cli/doctor/doctor.hpp"

namespace idslb {

namespace {

std::string cpu_file(unsigned cpu, const std::string& name) {
    return fmt::format("/sys/devices/system/cpu/cpu{}/{}", cpu, name);
}

template <typename Test>
std::set<unsigned> those(std::set<unsigned> cpus, Test test) {
    std::erase_if(cpus, [&test](unsigned cpu) { return !test(cpu); });
    return cpus;
}

}  // namespace

// On a smaller host, every CPU that is kept for a poller is missed by Suricata.
bool Doctor::has_cpus_to_spare() const {
    constexpr size_t cpus_of_a_small_host = 4;
    return topology_.node_of_cpu.size() > cpus_of_a_small_host;
}

void Doctor::check_placement() {
    const std::set<unsigned> polling = pollers();
    std::set<unsigned> all;
    for (const auto& [cpu, node] : topology_.node_of_cpu) all.insert(cpu);
    const auto is_near = [this](unsigned cpu) { return port_nodes_.contains(topology_.node_of_cpu.at(cpu)); };
    if (const auto far = those(polling, std::not_fn(is_near)); !far.empty()) {
        warn("numa", fmt::format("CPUs {} poll ports on another NUMA node", format_cpus(far)),
             edit(settings_.path, "take cores.rx and cores.tx from " + format_cpus(those(all, is_near))));
    }

    std::set<unsigned> busy = polling;
    for (const auto& cpus : plan_.workers) busy.insert(cpus.begin(), cpus.end());
    const auto crowding = those(busy, [&](unsigned cpu) {
        const bool is_worker_too =
            polling.contains(cpu) && std::ranges::count(settings_.cores.workers, cpu) != 0;
        return is_worker_too ||
               std::ranges::any_of(
                   host_.cpus(cpu_file(cpu, "topology/thread_siblings_list")),
                   [&](unsigned sibling) { return sibling != cpu && polling.contains(sibling); });
    });
    if (!crowding.empty() && has_cpus_to_spare())
        warn("siblings", fmt::format("CPUs {} share a physical core with a poller", format_cpus(crowding)),
             edit(settings_.path, "list [cores] without them"));
}

void Doctor::check_isolation() {
    // A poller that sleeps gains nothing from it, and a kernel interface needs the kernel's own work.
    const auto is_kernel_port = [](const PortSettings& port) { return port.kind == DeviceKind::kernel; };
    if (!has_cpus_to_spare() || !settings_.cores.busy_poll ||
        std::ranges::all_of(settings_.ports, is_kernel_port))
        return;
    const std::set<unsigned> polling = pollers();
    if (!std::ranges::includes(host_.cpus("/sys/devices/system/cpu/isolated"), polling)) {
        warn(
            "isolation",
            fmt::format("the scheduler may put other work on the pollers' CPUs, {}", format_cpus(polling)),
            fmt::format(
                R"(echo 'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX isolcpus={0} nohz_full={0}"' >/etc/default/grub.d/pollers.cfg && update-grub  # then reboot)",
                format_cpus(polling)));
    }
    const auto lands_on_a_poller = [&](const std::string& irq) {
        const std::string folder = "/proc/irq/" + irq;
        const auto cpus =
            host_.cpus(folder + (host_.has(folder + "/effective_affinity_list") ? "/effective_affinity_list"
                                                                                : "/smp_affinity_list"));
        return std::ranges::find_first_of(cpus, polling) != cpus.end();
    };
    if (const auto count = std::ranges::count_if(host_.names_in("/proc/irq"), lands_on_a_poller);
        count != 0) {
        warn("interrupts", fmt::format("{} interrupts land on the pollers' CPUs", count),
             fmt::format("systemctl stop irqbalance; for irq in /proc/irq/*/; do echo {} "
                         ">$irq/smp_affinity_list; done",
                         format_cpus({plan_.control.begin(), plan_.control.end()})));
    }
}

void Doctor::check_power() {
    constexpr uint64_t max_wake_microseconds = 10;
    std::set<unsigned> used = pollers();
    used.insert(settings_.cores.workers.begin(), settings_.cores.workers.end());
    const auto slow = those(used, [this](unsigned cpu) {
        const std::string governor = host_.text(cpu_file(cpu, "cpufreq/scaling_governor"));
        return !governor.empty() && governor != "performance";
    });
    if (!slow.empty())
        warn("governor", fmt::format("CPUs {} may slow down", format_cpus(slow)),
             fmt::format("cpupower -c {} frequency-set -g performance", format_cpus(slow)));

    const auto sleepy = those(used, [this](unsigned cpu) {
        return std::ranges::any_of(host_.names_in(cpu_file(cpu, "cpuidle")), [&](const std::string& state) {
            return host_.number(cpu_file(cpu, "cpuidle/" + state + "/latency")) > max_wake_microseconds &&
                   host_.number(cpu_file(cpu, "cpuidle/" + state + "/disable")) == 0;
        });
    });
    if (!sleepy.empty()) {
        warn("c-states", fmt::format("CPUs {} may sleep deeply, and wake late", format_cpus(sleepy)),
             fmt::format("cpupower -c {} idle-set -D {}", format_cpus(sleepy), max_wake_microseconds + 1));
    }
}

}  // namespace idslb
