#include <fmt/core.h>

#include "base/json.hpp"
#include "base/table.hpp"
#include "cli/views.hpp"

namespace idslb {
namespace {

void print_step(std::string_view name, const std::string& text) {
    fmt::print("  {:<11} {}\n", name, text);
}

void print_machine_steps(const Json& packet) {
    for (const Json& step : packet.at("steps")) {
        const std::string target =
            step.at("to") == step.at("from") ? "stays so" : "becomes " + show(step.at("to"));
        print_step(show(step.at("machine")),
                   fmt::format("{}; on {} it {}", show(step.at("from")), show(step.at("event")), target));
    }
}

std::string words_of_verdict(const Json& verdict) {
    std::string text = show(verdict.at("action"));
    if (!verdict.at("signature_id").is_null()) {
        text += verdict.at("action") == "drop" ? " by signature " : " in spite of the allowed signature ";
        text += show(verdict.at("signature_id"));
    } else if (!verdict.at("reason").is_null()) {
        text += " for " + show(verdict.at("reason"));
    }
    if (!verdict.at("flow").is_null()) text += ", and " + show(verdict.at("flow")) + " the flow";
    return text;
}

std::string words_of_outcome(const Json& packet) {
    if (packet.at("outcome").is_null()) return "none yet";
    if (packet.at("cause").is_null()) return show(packet.at("outcome"));
    return fmt::format("{} ({})", show(packet.at("outcome")), show(packet.at("cause")));
}

void print_traced_packet(const Json& packet) {
    const std::string flags =
        packet.at("tcp_flags").is_null() ? "" : " [" + show(packet.at("tcp_flags")) + "]";
    fmt::print("{} {} {} port {} > {} port {}{}, {} bytes\n", show(packet.at("time")),
               show(packet.at("proto")), show(packet.at("src_ip")), show(packet.at("src_port")),
               show(packet.at("dest_ip")), show(packet.at("dest_port")), flags, show(packet.at("length")));
    print_step("port", show(packet.at("port")));
    const Json& flow = packet.at("flow");
    print_step("flow", flow.is_null() ? "none"
                                      : fmt::format("{}, {}, coverage {}", show(flow.at("state")),
                                                    show(flow.at("connection")), show(flow.at("coverage"))));
    if (!packet.at("rule").is_null()) print_step("rule", show(packet.at("rule")));
    if (const Json& worker = packet.at("worker"); !worker.is_null())
        print_step("worker", fmt::format("instance {}, thread {}", show(worker.at("instance")),
                                         show(worker.at("thread"))));
    if (!packet.at("verdict").is_null()) print_step("its verdict", words_of_verdict(packet.at("verdict")));
    print_machine_steps(packet);
    print_step("outcome", words_of_outcome(packet));
}

}  // namespace

void print_trace(const Json& trace) {
    for (const Json& packet : trace.at("packets")) print_traced_packet(packet);
    fmt::print("{} packets were traced.\n", trace.at("packets").size());
}

}  // namespace idslb
