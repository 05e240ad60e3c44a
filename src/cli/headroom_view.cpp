#include <fmt/core.h>

#include "base/json.hpp"
#include "base/table.hpp"
#include "cli/views.hpp"

namespace idslb {
namespace {

std::string line_of_limit(const Json& headroom) {
    std::string limit = show(headroom.at("limit"));
    if (!headroom.at("instance").is_null())
        limit +=
            fmt::format(" (instance {}, thread {})", show(headroom["instance"]), show(headroom["thread"]));
    return fmt::format("Headroom: {:.2f} times this traffic, limited by {}",
                       headroom.at("factor").get<double>(), limit);
}

// A command is shown whole or not at all, because a filter that is cut short matches more flows.
std::string line_of_advice(const Json& headroom, size_t width) {
    const std::string start = fmt::format("For about {} times: ", show(headroom.at("factor_after")));
    const std::string advice = show(headroom.at("advice"));
    const bool would_be_cut = headroom.at("change") == "bypass" && start.size() + advice.size() > width;
    return start + (would_be_cut ? "Bypass one flow; idslbctl status gives the command." : advice);
}

}  // namespace

std::vector<std::string> lines_of_headroom(const Json& status, size_t width) {
    constexpr double notable_stalls = 25;
    const Json headroom = status.value("headroom", Json::object());
    if (headroom.value("factor", Json()).is_null())
        return {"Headroom: not known; it takes 100 packets a second, and all workers ready"};
    std::vector lines{line_of_limit(headroom)};
    if (const Json& stalled = headroom.at("stalled_percent"); stalled >= notable_stalls)
        lines.push_back(
            fmt::format("It is stalled for {:.0f}% of its working time, by a shared CPU or a slow log disk.",
                        stalled.get<double>()));
    if (!headroom.at("advice").is_null()) lines.push_back(line_of_advice(headroom, width));
    return lines;
}

}  // namespace idslb
