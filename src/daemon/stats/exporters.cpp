#include "daemon/stats/exporters.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <rte_telemetry.h>

#include <future>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "daemon/stats/metrics.hpp"

namespace idslb {

namespace {

constexpr size_t max_request = 8192;

// Telemetry has threads of its own, and only the control thread may read the status.
struct TelemetryLink {
    std::mutex lock;
    std::function<std::future<Json>()> ask;  // empty while there are no Exporters
};

TelemetryLink& telemetry_link() {
    static TelemetryLink& instance = *new TelemetryLink;  // those threads outlive main()
    return instance;
}

// A reply holds 256 values, so a list gives only its length, and is read by element.
void flatten(const Json& node, const std::string& name, rte_tel_data* reply) {
    if (node.is_object()) {
        for (const auto& [key, child] : node.items())
            flatten(child, name.empty() ? key : fmt::format("{}/{}", name, key), reply);
    } else if (node.is_number() || node.is_boolean() || node.is_array()) {
        rte_tel_data_add_dict_uint(reply, name.c_str(),
                                   node.is_array()     ? node.size()
                                   : node.is_boolean() ? node.get<bool>()
                                                       : node.get<uint64_t>());
    } else if (node.is_string()) {
        rte_tel_data_add_dict_string(reply, name.c_str(), node.get<std::string>().c_str());
    }
}

int answer_telemetry(const char* /*command*/, const char* part, rte_tel_data* reply) {
    std::future<Json> status;
    {
        const std::scoped_lock guard(telemetry_link().lock);
        if (!telemetry_link().ask) return -EAGAIN;
        status = telemetry_link().ask();
    }
    if (status.wait_for(std::chrono::seconds(2)) != std::future_status::ready) return -EAGAIN;
    try {
        rte_tel_data_start_dict(reply);
        flatten(status.get().at(Json::json_pointer(part != nullptr ? "/" + std::string(part) : "")), "",
                reply);
    } catch (const Json::exception&) {
        return -EINVAL;
    } catch (const std::future_error&) {
        return -EAGAIN;  // the appliance is stopping
    }
    return 0;
}

}  // namespace

Fd Exporters::listen(const MetricsSettings& settings) {
    if (settings.port == 0) return {};
    addrinfo hints{};
    hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    if (getaddrinfo(settings.address.c_str(), std::to_string(settings.port).c_str(), &hints, &found) != 0)
        throw InputError(fmt::format("{} is not an address. Check metrics.listen", settings.address));
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> address(found, freeaddrinfo);
    Fd listener(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const int on = 1;
    if (!listener || setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(listener.get(), found->ai_addr, found->ai_addrlen) != 0 || ::listen(listener.get(), 128) != 0) {
        throw InputError(fmt::format("cannot serve metrics on {} port {}: {}. Check metrics.listen",
                                     settings.address, settings.port, error_text()));
    }
    return listener;
}

Exporters::Exporters(EventLoop& loop, Fd listener, std::function<Json()> read_status)
    : read_status_(std::make_shared<std::function<Json()>>(std::move(read_status))) {
    if (listener)
        server_.emplace(loop, std::move(listener), SocketServer::ending_before("\r\n\r\n"), max_request,
                        [this](const std::string& request, SocketServer::Exchange exchange) {
                            serve(request, exchange);
                        });
    rte_telemetry_register_cmd("/idslb/status", answer_telemetry,
                               "The status document. Parameter: a part of it, such as workers/0");
    const std::scoped_lock guard(telemetry_link().lock);
    telemetry_link().ask = [post = loop.poster(), reader = std::weak_ptr(read_status_)] {
        const auto answer = std::make_shared<std::promise<Json>>();
        std::future<Json> status = answer->get_future();
        post([answer, reader] {
            if (const auto read = reader.lock()) answer->set_value((*read)());
        });
        return status;
    };
}

Exporters::~Exporters() {
    const std::scoped_lock guard(telemetry_link().lock);
    telemetry_link().ask = nullptr;
}

// However often clients ask, the packet threads are read at most four times a second.
void Exporters::serve(const std::string& request, SocketServer::Exchange exchange) {
    const auto words = split(std::string_view(request).substr(0, request.find('\r')), ' ');
    const bool valid =
        request.size() <= max_request && words.size() == 3 && (words[0] == "GET" || words[0] == "HEAD");
    const bool found = valid && split(words[1], '?').front() == "/metrics";
    if (found && monotonic_time() - metrics_time_ > 250 * millisecond) {
        metrics_ = metrics_of((*read_status_)());
        metrics_time_ = monotonic_time();
    }
    const std::string_view body = found ? std::string_view(metrics_) : "Try GET /metrics\n";
    exchange.answer(
        fmt::format("HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; "
                    "charset=utf-8\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}",
                    found   ? "200 OK"
                    : valid ? "404 Not Found"
                            : "400 Bad Request",
                    body.size(), valid && words[0] == "HEAD" ? "" : body));
}

}  // namespace idslb
