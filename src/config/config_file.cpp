#include "config/config_file.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace idslb {
namespace {

constexpr size_t max_config_bytes = 1 << 20;

}  // namespace

ConfigFile ConfigFile::read(const std::string& path) {
    std::string text = read_text_file(path, max_config_bytes);
    return {parse_settings(text, path), std::move(text)};
}

ConfigFile ConfigFile::read_or_fall_back(const std::string& path, const LastGood& copies,
                                         const std::function<void(const Settings&)>& check) {
    // Whoever removes a config wants no appliance to run by it.
    const auto copy = access(path.c_str(), F_OK) == 0 ? copies.find(path) : std::nullopt;
    if (!copy) return read(path);
    std::string refusal;
    bool parses = false;
    try {
        ConfigFile file = read(path);
        parses = true;
        if (check && file.text != *copy) check(file.settings);
        return file;
    } catch (const InputError& error) {
        refusal = error.what();
    }
    try {
        Settings settings = parse_settings(*copy, path);
        if (check && parses) check(settings);
        return {std::move(settings), *copy, refusal};
    } catch (const InputError&) {
        return read(path);  // the operator can mend only that one
    }
}

Settings load_settings(const std::string& path) {
    return ConfigFile::read(path).settings;
}

}  // namespace idslb
