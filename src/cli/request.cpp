#include "cli/request.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "config/config_file.hpp"

namespace idslb {
namespace {

// An appliance must stay within reach while its config is broken, and must learn of a reload that fails.
std::string name_in_config(const std::string& path) {
    const ConfigFile config = ConfigFile::read_or_fall_back(path, LastGood::of_configs());
    if (!config.refusal.empty())
        fmt::print(stderr, "idslbctl: warning: {}. The name is taken from the last good copy\n",
                   printable(config.refusal));
    return config.settings.name;
}

}  // namespace

std::string appliance_name(const Arguments& arguments) {
    if (arguments.has("config")) return name_in_config(arguments.get("config"));
    std::string name = arguments.has("name") ? arguments.get("name") : Settings().name;
    if (!is_plain_name(name)) throw InputError("--name must be up to 31 letters, digits, - and _");
    return name;
}

std::string operand_of(const Arguments& arguments) {
    return join({arguments.words().begin() + 1, arguments.words().end()}, " ");
}

}  // namespace idslb
