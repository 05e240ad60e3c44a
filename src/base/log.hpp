#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>

namespace idslb::log {

enum class Level : uint8_t { debug, info, warning, error };

void show_debug();
void use_json();

// One message is one line: control characters in it are escaped. Past a burst of 200, only 20
// a second get through, and all errors.
void write(Level level, std::string_view message);
void write_formatted(Level level, fmt::string_view format, fmt::format_args args);

template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
    write_formatted(Level::info, format, fmt::make_format_args(args...));
}

template <typename... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
    write_formatted(Level::warning, format, fmt::make_format_args(args...));
}

}  // namespace idslb::log
