#pragma once

#include "base/json_fwd.hpp"
#include "base/socket_server.hpp"
#include "config/settings.hpp"

namespace idslb {

// Serves the status document's numbers to Prometheus and to DPDK telemetry clients.
class Exporters : Pinned {
public:
    // Throws InputError if the address cannot be used. An empty Fd if there is none.
    static Fd listen(const MetricsSettings& settings);

    Exporters(EventLoop& loop, Fd listener, std::function<Json()> read_status);
    ~Exporters();

private:
    void serve(const std::string& request, SocketServer::Exchange exchange);

    std::shared_ptr<std::function<Json()>> read_status_;  // telemetry's requests hold it weakly
    std::string metrics_;
    Nanoseconds metrics_time_ = 0;
    std::optional<SocketServer> server_;
};

}  // namespace idslb
