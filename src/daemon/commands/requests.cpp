#include "daemon/commands/requests.hpp"

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace idslb {

std::string operand_of(const Json& request) {
    return request.value("operand", "");
}

std::optional<Nanoseconds> duration_of(const Json& request, const std::string& option) {
    if (!request.contains(option)) return std::nullopt;
    const auto time = parse_duration(request[option].get<std::string>());
    if (!time || *time > second * 3600 * 24 * 366)
        throw InputError(fmt::format("--{} takes a time of up to a year, such as 30s, 10m or 2h", option));
    return time;
}

size_t limit_of(const Json& request) {
    constexpr size_t max_listed = 100'000;
    const auto limit = parse_number<size_t>(request.value("limit", "100"));
    if (!limit || *limit > max_listed) throw InputError(fmt::format("--limit must be 0 to {}", max_listed));
    return *limit;
}

void with_filter(Background& background, const Json& request, const Reply& reply,
                 std::function<void(const std::optional<Filter>&)> go_on) {
    if (operand_of(request).empty()) return go_on(std::nullopt);
    const auto filter = std::make_shared<std::optional<Filter>>();
    background.run_command(
        [filter, text = operand_of(request)] { filter->emplace(ConfigString{text, "the filter"}); },
        [filter, go_on = std::move(go_on)] { go_on(*filter); },
        [reply](const std::exception& error) { reply(ControlServer::failure(error)); });
}

}  // namespace idslb
