#pragma once

#include "daemon/bypass_switch.hpp"
#include "daemon/commands/copy_commands.hpp"
#include "daemon/commands/drop_listing.hpp"
#include "daemon/commands/flow_listing.hpp"
#include "daemon/commands/order_commands.hpp"
#include "daemon/commands/trace.hpp"
#include "daemon/drain.hpp"
#include "daemon/reloader.hpp"
#include "daemon/stats/disk_watch.hpp"
#include "daemon/stats/health_watch.hpp"
#include "daemon/stats/port_losses.hpp"
#include "daemon/stats/status.hpp"
#include "daemon/suricata/command_socket.hpp"
#include "daemon/suricata/upgrade_watch.hpp"
#include "daemon/wire/wire_keeper.hpp"
#include "daemon/workers/datapath_slots.hpp"

namespace idslb {

// The signals that have come, and that the run has yet to act on.
struct Signals {
    unsigned stops = 0;
    bool wants_reload = false;
    bool wants_rules = false;
};

// Makes the control thread's parts, connects them, and takes them from start to stop. Each part is given
// only the earlier ones that it uses, and none knows this class.
class Appliance : Pinned {
public:
    // What has to be there before any of the parts.
    struct Setup {
        EventLoop& loop;
        Signals& signals;
        Settings& settings;
        const CorePlan& plan;
        const RuntimeFolder& folder;
        Datapath& datapath;
        Publisher& publisher;
        BypassSwitch& bypass_switch;
        KernelWire& wire;
    };

    Appliance(const Setup& setup, RuleSet rules, const StoredOrders& orders, const StoredVerdicts& verdicts);

    void run_command(const Json& request, const ControlServer::Reply& reply);
    Json status();
    void note_start(const ConfigFile& config, ListReader lists) {
        reloader_.note_start(config, std::move(lists));
    }

    // One of these runs until a signal, or until `is_at_end`.
    void forward();
    void replay(const std::function<bool()>& is_at_end);

    // A complete stop waits for every packet and log however long that takes, unless a signal comes.
    enum class Stop : uint8_t { timely, complete };
    // Returns the last status.
    Json stop(Stop manner);
    bool workers_exited_cleanly() const { return workers_.supervisor().all_exited_cleanly(); }

private:
    WorkerContext worker_context();
    void add_commands();
    void follow_signals();
    void take_readings();
    void refuse_changes();
    void finish_packets(Stop manner);
    void end_workers(Stop manner);
    bool is_impatient(Stop manner) const;

    EventLoop& loop_;
    Signals& signals_;
    Settings& settings_;
    const CorePlan& plan_;
    const RuntimeFolder& folder_;
    Datapath& datapath_;
    Publisher& publisher_;
    BypassSwitch& bypass_switch_;
    KernelWire& kernel_wire_;
    Nanoseconds started_ = monotonic_time();

    FlowScanner scanner_;
    VerdictStore verdicts_;
    RuleManager rules_;
    EventLog event_log_{loop_, settings_, datapath_};
    Background command_jobs_{loop_};
    // These two threads may be waiting for a Suricata, so they end after the workers.
    Background yaml_jobs_{loop_};
    Background suricatasc_jobs_{loop_};

    DatapathSlots slots_{datapath_, publisher_, scanner_, folder_.eal_prefix()};
    TenantBook tenants_;
    WorkerManager workers_{loop_, worker_context()};
    CommandSocket command_socket_{
        {loop_, settings_, folder_, datapath_, workers_, tenants_, event_log_, suricatasc_jobs_}};
    YamlFollower yaml_{settings_, yaml_jobs_, event_log_, command_socket_};
    Reloader reloader_{loop_, {settings_, folder_, datapath_, publisher_, rules_, workers_, yaml_}};

    WireKeeper wire_{
        loop_, kernel_wire_, {settings_, datapath_, publisher_, rules_, verdicts_, workers_.registry()}};
    LinkWatch links_{loop_, settings_, datapath_.queue_map()};
    Drain drain_{loop_, settings_, datapath_, rules_, links_};
    UpgradeWatch upgrades_{loop_, settings_, folder_};
    DiskWatch log_disk_{loop_, settings_};
    RecentStats recent_stats_{datapath_};
    HeadroomWatch headroom_{settings_, plan_, datapath_};
    PortLosses port_losses_{settings_, datapath_};
    HealthWatch health_{{settings_, datapath_, workers_, rules_, links_}};
    EventLoop::Subscription reading_ = loop_.every(100 * millisecond, [this] { take_readings(); });

    CommandTable commands_{event_log_};
    OrderCommands order_commands_{
        commands_, {settings_, rules_, workers_.registry().rule_failures(), yaml_.home_net(), command_jobs_}};
    CopyCommands copy_commands_{commands_, loop_, settings_, datapath_.copies(), command_jobs_};
    FlowListing flow_listing_{
        commands_, loop_, {settings_, datapath_, workers_.registry(), scanner_, command_jobs_}};
    DropListing drop_listing_{commands_, {settings_, datapath_, workers_.registry(), command_jobs_}};
    Trace trace_{commands_, loop_, {settings_, datapath_, workers_.registry(), command_jobs_}};
};

}  // namespace idslb
