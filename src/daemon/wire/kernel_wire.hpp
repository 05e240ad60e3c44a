#pragma once

#include "dpdk/port.hpp"
#include "dpdk/runtime_folder.hpp"
#include "flow/stored/verdict_file.hpp"
#include "rules/order_file.hpp"
#include "wire/late_unmapper.hpp"
#include "wire/wire_notes.hpp"
#include "wire/wire_table.hpp"

namespace idslb {

// Has the kernel forward each pair of ports whenever the packet path does not.
//
// Packet sockets see a frame before any table does. So while the ports listen, a second table, the hold,
// drops every frame before it can be forwarded again. The kernel removes the hold when this process dies, and
// a firewall's `flush ruleset` cannot. Each change of hands shuts one way before it opens the other.
//
// Any thread may use it, but only one at a time.
class KernelWire : Pinned {
public:
    explicit KernelWire(const Settings& settings) : settings_(settings), notes_(settings.name) {}
    ~KernelWire();

    // Ends the forwarding that these settings do not ask for, and starts what they do. `orders` and
    // `verdicts` must outlive this.
    void begin(const RuntimeFolder& folder, const StoredOrders& orders, const StoredVerdicts& verdicts);
    // The same at boot. It leaves a running appliance, and a wire that was cut, as they are.
    void begin_without_appliance();

    // Without appliance_down = "pass", the kernel can still forward while this process starts. It does so
    // only where the packet path would pass every frame too, as it has no worker yet.
    static bool suits_start(const Settings& settings, const StoredOrders& orders);
    void forward_during_start(const std::vector<std::unique_ptr<Port>>& ports);

    bool forwards() const { return table_ && !is_taken_over_; }
    // Returns what the kernel has forwarded, by port.
    std::vector<WireTable::Crossed> take_over(std::span<Port* const> ports);
    void hand_back(std::span<Port* const> ports);

    // The rest is for appliance_down = "pass".
    struct Round {
        std::optional<WireTable::Wanted> wanted;  // but for its ports
        WireTable::Connections connections;
        bool checks = false;  // that the table and the interfaces are still there
    };
    // Takes the changes in, and does a short part of the work that is left. Throws if nftables refuses.
    void work(Round round);
    bool is_done() const { return is_cut_ || (!needs_plan_ && table_->is_done()); }
    bool is_cut() const { return is_cut_; }
    bool last_run_tracked_vlans() const { return last_run_tracked_vlans_; }
    const WireNotes& notes() const { return notes_; }

private:
    void end_unwanted();
    void start_unmapper(const RuntimeFolder& folder);
    void raise_interfaces(const StoredOrders& orders) const;
    void install(const StoredOrders& orders, const StoredVerdicts& verdicts);
    void check();
    void hold();
    std::string hold_table() const { return "netdev idslb-hold-" + name_; }

    const Settings& settings_;
    std::string name_ = settings_.name;
    WireNotes notes_;
    std::vector<PortSettings> sides_;
    std::optional<LateUnmapper> unmapper_;
    std::optional<Nftables> nft_;
    std::optional<WireTable> table_;
    WireTable::Wanted wanted_;
    std::vector<WirePort> held_;
    WireTable::Connections first_connections_;  // ends those from the file that the first round lacks
    std::function<void()> install_if_start_fails_;
    bool last_run_tracked_vlans_ = true;
    bool is_lasting_ = false;
    bool is_taken_over_ = false;
    bool is_cut_ = false;
    bool needs_plan_ = false;
    bool had_table_ = true;
};

}  // namespace idslb
