#include "base/log.hpp"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "base/time_text.hpp"
#include "base/token_bucket.hpp"

namespace idslb::log {

namespace {

bool writes_to_journal() {
    const char* stream = getenv("JOURNAL_STREAM");
    struct stat file{};
    return stream != nullptr && fstat(STDERR_FILENO, &file) == 0 &&
           stream == fmt::format("{}:{}", file.st_dev, file.st_ino);
}

struct Log {
    spdlog::logger logger{"", std::make_shared<spdlog::sinks::stderr_color_sink_mt>()};
    bool journal = writes_to_journal();
    bool json = false;
    std::mutex lock;
    TokenBucket allowance{20, 200};
    uint64_t left_out = 0;

    Log() { logger.set_pattern(journal ? "%v" : "%Y-%m-%d %H:%M:%S.%e %^%l%$: %v"); }

    void write(Level level, std::string_view message) {
        static constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                           spdlog::level::err};
        static constexpr std::array names{"debug", "info", "warning", "error"};
        static constexpr std::array priorities{"<7>", "<6>", "<4>", "<3>"};
        const auto rank = static_cast<size_t>(level);
        const std::string line =
            !json ? printable(message)
                  : nlohmann::ordered_json{{"time", format_time(read_clock(CLOCK_REALTIME))},
                                           {"level", names.at(rank)},
                                           {"message", message}}
                        .dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
        logger.log(levels.at(rank), (journal ? priorities.at(rank) : "") + line);
    }
};

Log& the_log() {
    static Log& instance = *new Log;  // DPDK's threads may log while the process exits
    return instance;
}

}  // namespace

void show_debug() {
    the_log().logger.set_level(spdlog::level::debug);
}

void use_json() {
    the_log().json = true;
    the_log().logger.set_pattern("%v");
}

void write(Level level, std::string_view message) {
    Log& log = the_log();
    const std::scoped_lock guard(log.lock);
    const bool limited = level == Level::info || level == Level::warning;
    if (limited && !log.allowance.take(monotonic_time())) {
        ++log.left_out;
        return;
    }
    if (level != Level::debug && log.left_out != 0)
        log.write(Level::warning, fmt::format("left out {} messages", std::exchange(log.left_out, 0)));
    log.write(level, message);
}

void write_formatted(Level level, fmt::string_view format, fmt::format_args args) {
    write(level, fmt::vformat(format, args));
}

}  // namespace idslb::log
