// Finds the limit of the threads as they are, and then of the threads as each remedy would leave them.

#include "balance/headroom.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "balance/core_plan.hpp"

namespace idslb {
namespace {

using Threads = std::vector<ThreadFacts>;
using Role = ThreadFacts::Role;
using Advice = Headroom::Advice;

// The benchmarks' worker takes about half as long for traffic on the fast lane as for the same off it.
constexpr double saved_by_the_lane = 0.5;

// A thread that loses packets is at its limit whatever its mean load, as it is in a burst.
void allow_for_losses(ThreadFacts& thread) {
    if (thread.lost == 0) return;
    thread.demand.time = 1;
    thread.demand = thread.demand * (1 + thread.lost);
}

double load_on_cpus(const Threads& threads, const std::set<unsigned>& cpus) {
    double demand = 0;
    for (const ThreadFacts& thread : threads) {
        if (std::ranges::includes(cpus, thread.cpus)) demand += thread.demand.cpu;
    }
    return demand / static_cast<double>(cpus.size());
}

Headroom find_limit(const Threads& threads) {
    constexpr double least_load = 0.001;
    const auto busiest =
        std::ranges::max_element(threads, {}, [](const ThreadFacts& thread) { return thread.demand.time; });
    double load = std::max(busiest->demand.time, least_load);
    const bool is_worker = busiest->role == Role::worker;
    Headroom headroom{1 / load, fmt::format("{} {}", is_worker ? "worker" : "core", busiest->index)};
    if (is_worker) headroom.worker = busiest->index;
    headroom.stalled = busiest->stalled;

    std::set<std::set<unsigned>> cpu_sets;
    for (const ThreadFacts& thread : threads) cpu_sets.insert(thread.cpus);
    for (const std::set<unsigned>& cpus : cpu_sets) {
        const double shared = load_on_cpus(threads, cpus);
        if (shared <= load) continue;
        load = shared;
        headroom = {1 / load, (cpus.size() == 1 ? "cpu " : "cpus ") + format_cpus(cpus)};
    }
    return headroom;
}

std::vector<ThreadFacts*> in_role(Threads& threads, Role role) {
    std::vector<ThreadFacts*> found;
    for (ThreadFacts& thread : threads) {
        if (thread.role == role) found.push_back(&thread);
    }
    return found;
}

// What a pair has beside its heaviest flow is spread over all workers.
std::optional<Advice> with_five_tuple(Threads threads, BalanceKey key) {
    if (key == BalanceKey::five_tuple) return std::nullopt;
    const std::vector<ThreadFacts*> workers = in_role(threads, Role::worker);
    Demand spread;
    for (ThreadFacts* worker : workers) {
        const double share = worker->heaviest_pair - worker->heaviest_flow;
        spread = spread + worker->demand * (share / static_cast<double>(workers.size()));
        worker->demand = worker->demand * (1 - share);
    }
    for (ThreadFacts* worker : workers) worker->demand = worker->demand + spread;
    return Advice{Remedy::key, find_limit(threads).factor,
                  "Set balance.key = \"five-tuple\", to spread one address pair's flows over the workers."};
}

bool lacks_a_cpu(const ThreadFacts& thread, const Threads& threads) {
    const auto is_rival = [&thread](const ThreadFacts& other) {
        return std::ranges::find_first_of(other.cpus, thread.cpus) != other.cpus.end();
    };
    return std::ranges::count_if(threads, is_rival) > std::ssize(thread.cpus);
}

std::optional<Advice> with_own_cpus(const Threads& threads) {
    Threads apart = threads;
    unsigned unused_cpu = UINT32_MAX;
    for (ThreadFacts& thread : apart) {
        if (!lacks_a_cpu(thread, threads)) continue;
        thread.cpus = {unused_cpu--};
        thread.demand.time = thread.demand.cpu;
    }
    return Advice{Remedy::cpus, find_limit(apart).factor,
                  fmt::format("Give each worker and core a CPU of its own, {} in all.", threads.size())};
}

// Half as many again, with CPUs in proportion.
std::optional<Advice> with_more(Threads threads, Role role, BalanceKey key) {
    std::vector<ThreadFacts*> peers = in_role(threads, role);
    const size_t most = role == Role::worker ? max_workers : max_core_threads;
    const size_t count = std::min(peers.size() + (peers.size() + 1) / 2, most);
    if (count <= peers.size()) return std::nullopt;
    const double kept = static_cast<double>(peers.size()) / static_cast<double>(count);
    std::ranges::sort(peers, {}, [](const ThreadFacts* peer) { return peer->demand.time; });
    const double usual = peers[(peers.size() - 1) / 2]->demand.time;
    const bool splits_pairs = role == Role::worker && key == BalanceKey::five_tuple;
    for (ThreadFacts* peer : peers) {
        Demand& demand = peer->demand;
        const double heaviest = splits_pairs ? peer->heaviest_flow : peer->heaviest_pair;
        // Light flows spread evenly. So what it has over its peers is heavy too, even if no sample shows it.
        const double indivisible = std::max(demand.time * heaviest, demand.time - usual);
        demand = {demand.cpu * kept, indivisible + (demand.time - indivisible) * kept};
    }
    const auto advise = [&](Remedy remedy, std::string_view what) {
        return Advice{
            remedy, find_limit(threads).factor,
            fmt::format("Run {} {} in place of {}, with CPUs for them.", count, what, peers.size())};
    };
    if (role == Role::worker) return advise(Remedy::workers, "workers");
    return role == Role::rx ? advise(Remedy::rx_cores, "RX cores") : advise(Remedy::tx_cores, "TX cores");
}

ThreadFacts* busiest_worker(Threads& threads) {
    const std::vector<ThreadFacts*> workers = in_role(threads, Role::worker);
    if (workers.empty()) return nullptr;
    return std::ranges::max(workers, {}, [](const ThreadFacts* worker) { return worker->demand.time; });
}

std::optional<Advice> without_a_signature(Threads threads) {
    const ThreadFacts* busiest = busiest_worker(threads);
    if (busiest == nullptr || busiest->held_by_signature.empty()) return std::nullopt;
    const uint32_t sid = std::ranges::max_element(busiest->held_by_signature, {}, [](const auto& held) {
                             return held.second;
                         })->first;
    for (ThreadFacts& thread : threads)
        thread.demand = thread.demand * (1 - saved_by_the_lane * thread.held_by_signature[sid]);
    return Advice{
        Remedy::signature, find_limit(threads).factor,
        fmt::format("Disable signature {}, which keeps traffic off the fast lane, if you can do without it.",
                    sid),
        sid};
}

// A filter is tried in both directions. Without `src` and `dst`, two equal ports would match other flows too.
std::string filter_for(const FlowName& flow) {
    const std::string hosts = fmt::format("src {} and dst {}", flow.address(0), flow.address(1));
    if (!flow.key.is_tcp_or_udp()) return fmt::format("{} and proto {}", hosts, flow.key.protocol());
    return fmt::format("{} and {} src port {} and dst port {}", hosts, flow.protocol(), flow.key.port(0),
                       flow.key.port(1));
}

std::optional<Advice> without_a_flow(Threads threads) {
    ThreadFacts* busiest = busiest_worker(threads);
    if (busiest == nullptr || !busiest->flow) return std::nullopt;
    busiest->demand = busiest->demand * (1 - busiest->heaviest_flow);
    return Advice{Remedy::bypass, find_limit(threads).factor,
                  fmt::format("Bypass one flow, if it may go uninspected: idslbctl bypass {} --for 1h",
                              filter_for(*busiest->flow))};
}

// These are estimates, so of those that gain about the same, the most harmless wins.
std::optional<Advice> choose_advice(const std::vector<std::optional<Advice>>& candidates, double factor) {
    constexpr double least_gain = 1.1;
    constexpr double about_the_same = 0.9;
    double best = 0;
    for (const std::optional<Advice>& advice : candidates) best = std::max(best, advice ? advice->factor : 0);
    const double needed = std::max(best * about_the_same, factor * least_gain);
    for (const std::optional<Advice>& advice : candidates) {
        if (advice && advice->factor >= needed) return advice;
    }
    return std::nullopt;
}

}  // namespace

Headroom judge_headroom(std::vector<ThreadFacts> threads, BalanceKey key) {
    std::ranges::for_each(threads, allow_for_losses);
    Headroom headroom = find_limit(threads);
    headroom.advice = choose_advice(
        {with_five_tuple(threads, key), with_own_cpus(threads), with_more(threads, Role::worker, key),
         with_more(threads, Role::rx, key), with_more(threads, Role::tx, key), without_a_signature(threads),
         without_a_flow(threads)},
        headroom.factor);
    return headroom;
}

}  // namespace idslb
