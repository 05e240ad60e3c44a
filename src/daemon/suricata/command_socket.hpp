#pragma once

#include "api/tenant_book.hpp"
#include "base/background.hpp"
#include "base/json_fwd.hpp"
#include "base/socket_server.hpp"
#include "daemon/event_log.hpp"
#include "daemon/workers/worker_manager.hpp"
#include "dpdk/runtime_folder.hpp"

namespace idslb {

// Listens where suricata.yaml says, and speaks for all instances to suricatasc and its like.
class CommandSocket : Pinned {
public:
    struct Parts {
        EventLoop& loop;
        const Settings& settings;
        const RuntimeFolder& folder;
        Datapath& datapath;
        WorkerManager& workers;
        TenantBook& tenants;
        EventLog& event_log;
        Background& asking;
    };

    explicit CommandSocket(const Parts& parts) : parts_(parts) {}
    ~CommandSocket() { close(); }

    // An empty path closes it. A socket that somebody else serves is left to them.
    void serve_at(const std::string& path);
    void close_for_good();
    // Has every process make the change, and keeps it for those that start later.
    void change_tenants(const Json& request, const Answer& answer);

private:
    void open(const std::string& path);
    void close();
    void take(const std::string& text, SocketServer::Exchange exchange);
    void carry_out(const Json& request, const Answer& answer);
    void reload_rules(bool waits, const Answer& answer);
    void pass_on(const Json& request, const Answer& answer);

    Parts parts_;
    std::string path_;
    std::shared_ptr<SocketServer> server_;
    bool may_open_ = true;
};

}  // namespace idslb
