#include "daemon/wire/wire_keeper.hpp"

#include "base/json.hpp"
#include "base/log.hpp"

namespace idslb {
namespace {

constexpr Nanoseconds check_interval = 200 * millisecond;
// One instance that cannot start must not keep all the others from inspecting.
constexpr Nanoseconds patience_with_instances = 5 * second;

}  // namespace

WireKeeper::WireKeeper(EventLoop& loop, KernelWire& wire, const Parts& parts)
    : loop_(loop), wire_(wire), parts_(parts) {}

void WireKeeper::start() {
    is_started_ = true;
    if (!is_lasting_) return take_over_if_due();
    for (const FlowName& name : parts_.verdicts.stopped()) note_connection(name, true);
    parts_.verdicts.on_stops = [this](std::span<const VerdictBook::Stop> stops) {
        for (const VerdictBook::Stop& stop : stops) note_connection(stop.name, stop.is_stopped);
        start_round();
    };
    timer_ = loop_.every(10 * millisecond, [this] { tick(); });
    tick();
}

void WireKeeper::tick() {
    if (first_ready_ == 0 &&
        std::ranges::any_of(parts_.workers.processes(), &WorkerRegistry::Process::is_ready))
        first_ready_ = monotonic_time();
    start_round();
    take_over_if_due();
    answer_waiters();
}

bool WireKeeper::is_due() const {
    const Settings& settings = parts_.settings;
    // A card's traffic has left the kernel as its port started.
    const bool has_card = std::ranges::count(settings.ports, DeviceKind::pci, &PortSettings::kind) != 0;
    const bool makes_copies = settings.record || !settings.mirrors.empty();
    if (!is_lasting_ || has_card || makes_copies) return true;
    const bool has_unkept_block =
        !unkept_.empty() || (settings.mode == Mode::ips && unkept_connections_ != 0);
    if (has_unkept_block || !problem_.empty()) return true;
    if (parts_.workers.all_ready()) return true;
    return first_ready_ != 0 && monotonic_time() - first_ready_ > patience_with_instances;
}

void WireKeeper::take_over_if_due() {
    if (!is_started_ || is_stopping_ || !kernel_forwards_ || !is_due()) return;
    jobs_.wait();
    // The connections that have opened meanwhile are new to the flow table too.
    parts_.publisher.start_adopting();
    const std::vector<Port*>& ports = parts_.datapath.queue_map().devices;
    const std::vector<WireTable::Crossed> counts = wire_.take_over(ports);
    kernel_forwards_ = false;
    for (size_t port = 0; port < counts.size(); ++port) {
        // An earlier config may have had more ports.
        const auto counted = static_cast<uint8_t>(std::min(port, ports.size() - 1));
        parts_.datapath.count_early_frames(counted, counts[port].packets, counts[port].bytes);
    }
}

void WireKeeper::hand_back() {
    if (!timer_) return;
    timer_.reset();
    parts_.verdicts.when_settled([] {});  // which passes the last ones on
    jobs_.wait();
    jobs_.cancel();
    is_started_ = is_busy_ = false;
    try {
        for (wire_.work(next_round(true)); !wire_.is_done();) wire_.work({});
        is_applying_ = false;
        wire_.hand_back(parts_.datapath.queue_map().devices);
        kernel_forwards_ = !wire_.is_cut();
    } catch (const std::runtime_error& error) {
        log::warning("the kernel may not forward after this stop: {}", error.what());
    }
    for (const Waiter& waiter : std::exchange(waiters_, {})) waiter.done();
    // The frames that the ports had heard by then must still cross.
    for (uint64_t before = UINT64_MAX, rounds = 0; rounds < 1000; ++rounds) {
        const uint64_t received = parts_.datapath.read().received;
        if (std::exchange(before, received) == received) break;
    }
}

void WireKeeper::note_connection(const FlowName& name, bool is_blocked) {
    if (const auto connection = KernelConnection::of(name)) {
        connections_[*connection] = is_blocked;
    } else {
        is_blocked ? ++unkept_connections_ : --unkept_connections_;
    }
}

// Only a worker knows what Suricata's yaml says of it.
bool WireKeeper::tracks_vlans() const {
    if (first_ready_ == 0) return wire_.last_run_tracked_vlans();
    return parts_.datapath.snapshot().parser.tracks_vlans();
}

bool WireKeeper::has_new_rules() const {
    return revision_ != parts_.rules.revision() || tracks_vlans_ != tracks_vlans();
}

KernelWire::Round WireKeeper::next_round(bool checks) {
    KernelWire::Round round;
    round.checks = checks;
    is_applying_ = !is_current();
    round.connections = std::exchange(connections_, {});
    if (!has_new_rules()) return round;
    revision_ = parts_.rules.revision();
    tracks_vlans_ = tracks_vlans();
    std::vector<const Order*> orders;
    for (const auto& [serial, order] : parts_.rules.orders().entries()) orders.push_back(&order);
    KernelRules rules = kernel_rules_of(parts_.settings, parts_.rules.rules().address_lists, orders);
    for (const std::string& block : rules.unkept) {
        if (std::ranges::count(unkept_, block) == 0) log::warning("while the kernel forwards, {}", block);
    }
    unkept_ = rules.unkept;
    round.wanted = {{}, std::move(rules), tracks_vlans_, parts_.settings.flows.timeouts};
    return round;
}

void WireKeeper::start_round() {
    const Nanoseconds now = monotonic_time();
    const bool checks = now >= next_check_;
    if (!is_started_ || is_busy_ || now < next_try_ || (!checks && is_current())) return;
    if (checks) next_check_ = now + check_interval;
    if (checks && !kernel_forwards_) wire_.notes().note_inspecting();
    is_busy_ = true;
    jobs_.run([this, round = std::make_shared<KernelWire::Round>(
                         next_round(checks))] { wire_.work(std::move(*round)); },
              [this] { note_round(""); }, [this](const std::exception& error) { note_round(error.what()); });
}

void WireKeeper::note_round(const std::string& error) {
    is_busy_ = false;
    is_applying_ = !wire_.is_done();
    if (!error.empty()) {
        problem_ = "the kernel may not forward, or not block, if the appliance dies: " + error;
        next_try_ = monotonic_time() + check_interval;
    } else if (wire_.is_cut()) {
        problem_ =
            "after \"idslbctl wire cut\", the kernel will not forward if the appliance dies. Restart it to "
            "undo that";
    } else if (!is_applying_) {
        problem_.clear();
    }
    start_round();
    answer_waiters();
}

void WireKeeper::when_current(std::function<void()> done) {
    if (!timer_) return done();
    waiters_.push_back({monotonic_time() + second, std::move(done)});
    start_round();
    answer_waiters();
}

void WireKeeper::answer_waiters() {
    while (!waiters_.empty() && (is_current() || monotonic_time() >= waiters_.front().deadline)) {
        const Waiter waiter = std::move(waiters_.front());
        waiters_.pop_front();
        waiter.done();
    }
}

Json WireKeeper::describe() const {
    if (!is_lasting_) return nullptr;
    return {{"forwarder", kernel_forwards_ ? "kernel" : "appliance"},
            {"is_current", is_current() && problem_.empty()},
            {"unkept_blocks", unkept_},
            {"unkept_connections", unkept_connections_}};
}

}  // namespace idslb
