#pragma once

#include <functional>

#include "config/last_good.hpp"
#include "config/settings.hpp"

namespace idslb {

// A sensor.toml, or the last good copy of one.
struct ConfigFile {
    Settings settings;
    std::string text;
    std::string refusal{};  // why the file itself is not used, with its line; empty unless this is the copy

    // Both throw InputError.
    static ConfigFile read(const std::string& path);
    // `check` throws InputError for settings that parse and still cannot be used. It is called only when both
    // the file and its copy parse. If the copy fails it too, the file itself is returned.
    static ConfigFile read_or_fall_back(const std::string& path, const LastGood& copies,
                                        const std::function<void(const Settings&)>& check = {});
};

}  // namespace idslb
