#include "daemon/wire/kernel_wire.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "dpdk/host_devices.hpp"
#include "dpdk/kernel_port.hpp"
#include "dpdk/port_factory.hpp"
#include "dpdk/wire_ports.hpp"
#include "rules/list_reader.hpp"
#include "wire/lasting_wire.hpp"

namespace idslb {
namespace {

std::vector<AddressList> read_address_lists(const Settings& settings) {
    ListReader reader(settings, ListReader::OnError::fall_back);
    std::vector<AddressList> lists;
    for (const RuleSettings& rule : settings.rules) {
        const bool is_needed = rule.addresses_file && settings.mode == Mode::ips;
        lists.push_back(is_needed ? std::make_shared<const std::vector<Prefix>>(reader.addresses(rule))
                                  : nullptr);
    }
    return lists;
}

bool is_drained(const StoredOrders& orders) {
    return std::ranges::count(orders.orders, Order::drain, &Order::kind) != 0;
}

bool tell_vlans_apart(const StoredVerdicts& stored) {
    return std::ranges::none_of(stored.verdicts, &StoredVerdict::is_for_any_vlan);
}

}  // namespace

KernelWire::~KernelWire() {
    try {
        if (install_if_start_fails_ && !notes_.is_cut()) install_if_start_fails_();
    } catch (const std::exception& error) {
        log::warning("the kernel goes on as the last config had it: {}", error.what());
    }
    // The interfaces were left as they are for as long as the ports used them.
    if (is_lasting_ && notes_.is_cut()) InterfaceKnobs::restore_all(notes_.path());
}

void KernelWire::begin(const RuntimeFolder& folder, const StoredOrders& orders,
                       const StoredVerdicts& verdicts) {
    // An earlier config may have left the wire up, and even one that cannot start must end that.
    if (!settings_.failure.kernel_forwards && notes_.exist()) {
        if (cut_wire(nft_.emplace(), name_))
            log::info("the kernel no longer forwards, as appliance_down is not \"pass\"");
        if (notes_.are_from_here()) notes_.remove();
    }
    if (settings_.is_inline()) sides_ = kernel_sides_of(settings_);
    // At boot, --forward-wire may be at work, and would take our claims for those of another appliance.
    if (settings_.failure.kernel_forwards) notes_.lock();
    for (const PortSettings& side : sides_) claim_inline_interface(side, folder);
    if (!settings_.failure.kernel_forwards) return end_unwanted();

    notes_.note_cut(false);
    last_run_tracked_vlans_ = tell_vlans_apart(verdicts);
    is_lasting_ = true;
    end_unwanted();
    start_unmapper(folder);
    // A killed run without the setting has left its notes here.
    InterfaceKnobs::restore_all(folder.path());
    raise_interfaces(orders);
    // A table that is there goes on until the rules have been compiled, so that no list delays the start
    // twice.
    if (!table_.emplace(*nft_, name_, true).read_counts()) return install(orders, verdicts);
    install_if_start_fails_ = [this, &orders, &verdicts] { install(orders, verdicts); };
}

void KernelWire::start_unmapper(const RuntimeFolder& folder) {
    // Any other port is mapped into our memory, and is given back only when that has been freed.
    const auto is_plain = [](const PortSettings& port) { return port.kind == DeviceKind::kernel; };
    if (!std::ranges::all_of(settings_.ports, is_plain)) return;
    try {
        // A start that needs our hugepages waits for this lock.
        unmapper_.emplace(folder.workers_lock());
    } catch (const std::runtime_error& error) {
        log::warning("after a crash, the kernel will forward only once our memory is freed: {}",
                     error.what());
    }
}

void KernelWire::begin_without_appliance() {
    if (!settings_.failure.kernel_forwards) return;
    if (geteuid() != 0) throw std::runtime_error("--forward-wire needs root. Run it with sudo");
    sides_ = kernel_sides_of(settings_);
    if (!notes_.try_lock() || notes_.is_cut()) return;
    for (const PortSettings& side : sides_) {
        if (const auto user = user_of_device(side))
            refuse_port(side, "the appliance \"" + *user + "\" uses it");
    }
    is_lasting_ = true;
    end_unwanted();
    const StoredOrders orders = read_order_file(settings_.order_file());
    raise_interfaces(orders);
    table_.emplace(*nft_, name_, true);
    install(orders, read_verdict_file(settings_.verdict_file()));
}

// Such a table would carry every frame past this appliance. It may be from a config with another name.
void KernelWire::end_unwanted() {
    if (sides_.empty()) return nft_.reset();
    std::vector<std::string> forwarders;
    try {
        forwarders = forwarders_of(nft_ ? *nft_ : nft_.emplace(), wire_ports_of(sides_));
    } catch (const std::runtime_error& error) {
        if (is_lasting_)
            throw std::runtime_error(fmt::format(R"(appliance_down = "pass" cannot work: {})", error.what()));
        return nft_.reset();  // without nftables there can be no table
    }
    for (const std::string& name : forwarders) {
        if (is_lasting_ && name == name_) continue;
        cut_wire(*nft_, name);
        log::warning("ended the kernel's forwarding for the appliance \"{}\", which had these ports", name);
    }
}

void KernelWire::raise_interfaces(const StoredOrders& orders) const {
    std::vector<std::string> names;
    std::deque<KernelInterface> interfaces;
    for (const PortSettings& side : sides_) {
        // These changes outlast a failed start, so they must not be made to a port that was named by mistake.
        refuse_port_of_the_host(side);
        interfaces.emplace_back(side, true, notes_.path());
        names.push_back(side.device);
    }
    InterfaceKnobs::restore_all(notes_.path(), names);
    for (KernelInterface& interface : interfaces) interface.prepare(!is_drained(orders));
}

void KernelWire::install(const StoredOrders& orders, const StoredVerdicts& verdicts) {
    std::vector<const Order*> in_force;
    in_force.reserve(orders.orders.size());
    for (const Order& order : orders.orders) in_force.push_back(&order);
    wanted_ = {wire_ports_of(sides_), kernel_rules_of(settings_, read_address_lists(settings_), in_force)};
    wanted_.tracks_vlans = tell_vlans_apart(verdicts);
    wanted_.timeouts = settings_.flows.timeouts;
    WireTable::Connections blocked;
    for (const StoredVerdict& verdict : verdicts.verdicts) {
        // A rule's verdict counts only once that rule has been found in the config.
        const bool holds = verdict.had_drop || verdict.blocked_by_worker || verdict.blocked_by_command;
        const auto connection = holds ? KernelConnection::of(verdict.name) : std::nullopt;
        if (!connection) continue;
        blocked[*connection] = true;
        first_connections_[*connection] = false;
    }
    table_->change_connections(blocked);
    const bool is_new = !table_->read_counts();
    for (table_->plan(wanted_); !table_->is_done();) table_->take_step();
    if (is_new) notes_.note_inspecting();
    log::info("the kernel forwards {} ports, without inspection", sides_.size());
}

bool KernelWire::suits_start(const Settings& settings, const StoredOrders& orders) {
    const ExistingConnections existing = settings.failure.existing;
    const bool has_block = std::ranges::count(settings.rules, Action::block, &RuleSettings::action) != 0 ||
                           std::ranges::count(orders.orders, Action::block, &Order::action) != 0;
    return !settings.failure.kernel_forwards && settings.forwards_without_workers() && !is_drained(orders) &&
           (existing == ExistingConnections::pass || existing == ExistingConnections::inspect) &&
           std::ranges::count(settings.ports, DeviceKind::kernel, &PortSettings::kind) ==
               std::ssize(settings.ports) &&
           (settings.mode != Mode::ips || !has_block);
}

void KernelWire::forward_during_start(const std::vector<std::unique_ptr<Port>>& ports) {
    for (const auto& port : ports) static_cast<KernelPort&>(*port).raise();
    try {
        for (const PortSettings& side : sides_) {
            if (!nftables_can_name(side.device))
                throw std::runtime_error("nftables cannot name " + side.device);
        }
        table_.emplace(nft_ ? *nft_ : nft_.emplace(), name_, false);
        for (table_->plan({wire_ports_of(sides_), {}}); !table_->is_done();) table_->take_step();
    } catch (const std::runtime_error& error) {
        log::warning("the wire is down until the ports have started: {}", error.what());
        table_.reset();
        nft_.reset();
    }
}

void KernelWire::hold() {
    const std::vector<WirePort> ports = wire_ports_of(sides_);
    if (ports == held_) return;
    std::string commands = held_.empty() ? "" : fmt::format("delete table {}\n", hold_table());
    commands += fmt::format("add table {} {{ flags owner; }}\n", hold_table());
    for (size_t index = 0; index < ports.size(); ++index) {
        commands += fmt::format(
            "add chain {0} port_{1} {{ type filter hook ingress device \"{2}\" priority {3}; }}\n"
            "add rule {0} port_{1} drop\n",
            hold_table(), index, ports[index].interface, WireTable::priority - 1);
    }
    nft_->run(commands);
    held_ = ports;
}

std::vector<WireTable::Crossed> KernelWire::take_over(std::span<Port* const> ports) {
    std::optional<std::vector<WireTable::Crossed>> counts;
    if (is_lasting_) {
        try {
            hold();
        } catch (const std::runtime_error&) {
            // Inspection comes first. work() tries again, and reports the cause.
            counts = table_->read_counts();
            table_->remove();
            needs_plan_ = true;
        }
    } else {
        counts = table_->read_counts();
        table_->remove();
    }
    for (Port* port : ports) port->listen(true);
    is_taken_over_ = true;
    if (!counts) counts = table_->read_counts(true);
    if (is_lasting_ && counts)
        log::info("the wire ran uninspected for {}",
                  describe_uninspected(notes_.time_uninspected(), *counts));
    if (is_lasting_) notes_.note_inspecting();
    return counts.value_or(std::vector<WireTable::Crossed>());
}

void KernelWire::hand_back(std::span<Port* const> ports) {
    if (held_.empty() || is_cut_) return;
    for (Port* port : ports) port->listen(false);
    nft_->run("delete table " + hold_table());
    held_.clear();
    is_taken_over_ = false;
    notes_.note_inspecting();
    log::info("the kernel forwards from now on, without inspection");
}

void KernelWire::check() {
    is_cut_ = notes_.is_cut();
    // `wire cut` may have come while the table was being made.
    if (is_cut_) return table_->remove();
    if (!wanted_.ports.empty() && wire_ports_of(sides_) != wanted_.ports) needs_plan_ = true;
    const bool has_table = table_->read_counts().has_value();
    if (std::exchange(had_table_, has_table) && !has_table)
        log::warning(
            "the kernel's table for the wire is gone, as after a firewall's \"flush ruleset\". Making it "
            "again");
    if (has_table) return table_->renew_connections();
    if (!table_->is_done()) return;
    table_->forget();
    needs_plan_ = true;
}

void KernelWire::work(Round round) {
    if (round.wanted) {
        install_if_start_fails_ = nullptr;
        wanted_ = std::move(*round.wanted);
        needs_plan_ = true;
    }
    round.connections.merge(std::exchange(first_connections_, {}));
    try {
        table_->change_connections(round.connections);
        if (round.checks) check();
        if (is_done()) return;
        if (is_taken_over_) hold();
        if (needs_plan_ && table_->is_done()) {
            wanted_.ports = wire_ports_of(sides_);
            const auto missing = std::ranges::find(wanted_.ports, 0U, &WirePort::index);
            if (missing != wanted_.ports.end())
                throw std::runtime_error("there is no interface " + missing->interface);
            table_->plan(wanted_);
            needs_plan_ = false;
        }
        if (!table_->is_done()) table_->take_step();
    } catch (const std::exception&) {
        needs_plan_ = true;
        throw;
    }
}

}  // namespace idslb
