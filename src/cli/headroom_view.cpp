#include <fmt/core.h>

#include "base/json.hpp"
#include "base/table.hpp"
#include "cli/views.hpp"

namespace idslb {

std::vector<std::string> lines_of_headroom(const Json& status) {
    const Json headroom = status.value("headroom", Json::object());
    if (headroom.value("factor", Json()).is_null())
        return {"Headroom: not known; it takes 100 packets a second, and all workers ready"};
    std::string limit = show(headroom.at("limit"));
    if (!headroom.at("instance").is_null())
        limit +=
            fmt::format(" (instance {}, thread {})", show(headroom["instance"]), show(headroom["thread"]));
    std::vector lines{fmt::format("Headroom: {:.2f} times this traffic, limited by {}",
                                  headroom.at("factor").get<double>(), limit)};
    if (!headroom.at("advice").is_null())
        lines.push_back(fmt::format("For about {} times: {}", show(headroom.at("factor_after")),
                                    show(headroom["advice"])));
    return lines;
}

}  // namespace idslb
