#include "base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <array>

#include "base/text.hpp"

namespace idslb::log {
namespace {

spdlog::logger& logger() {
    static spdlog::logger instance = [] {
        spdlog::logger made("", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
        made.set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$: %v");
        return made;
    }();
    return instance;
}

}  // namespace

void show_debug() {
    logger().set_level(spdlog::level::debug);
}

void write(Level level, std::string_view message) {
    static constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                       spdlog::level::err};
    logger().log(levels.at(static_cast<size_t>(level)), printable(message));
}

void write_formatted(Level level, fmt::string_view format, fmt::format_args args) {
    write(level, fmt::vformat(format, args));
}

}  // namespace idslb::log
