#include "cli/doctor/capture_setup.hpp"

#include "base/error.hpp"

namespace idslb {
namespace {

CaptureSetup setup_under(const SuricataYaml& yaml, const std::string& method, const std::string& list) {
    CaptureSetup setup{method, {}};
    for (const std::string& item : yaml.items(list)) {
        const std::string name = yaml.get(item + ".interface");
        if (name.empty() || name == "default") continue;
        if (std::ranges::count(setup.interfaces, name, &CaptureSetup::Interface::name) == 0)
            setup.interfaces.push_back({name, yaml.keys_of_interface(list, name)});
    }
    return setup;
}

bool is_edited(const CaptureSetup& setup) {
    return setup.interfaces.size() > 1 ||
           (setup.interfaces.size() == 1 &&
            setup.interfaces[0].name != (setup.method == "dpdk" ? "0000:3b:00.0" : "eth0"));
}

bool is_on(const Host& host, const CaptureSetup& setup) {
    return std::ranges::any_of(setup.interfaces, [&host](const CaptureSetup::Interface& interface) {
        return host.has("/sys/class/net/" + interface.name) ||
               host.has("/sys/bus/pci/devices/" + interface.name);
    });
}

}  // namespace

std::string CaptureSetup::Interface::get(const std::string& key) const {
    return options.contains(key) ? options.at(key) : "";
}

CaptureSetup CaptureSetup::likeliest(const SuricataYaml& yaml, const Host& host) {
    CaptureSetup chosen = setup_under(yaml, "af-packet", "af-packet");
    CaptureSetup other = setup_under(yaml, "dpdk", "dpdk.interfaces");
    const auto rank = [&host](const CaptureSetup& setup) {
        return std::tuple(is_edited(setup), is_on(host, setup), !setup.interfaces.empty());
    };
    if (rank(other) > rank(chosen)) std::swap(chosen, other);
    if (chosen.interfaces.empty())
        throw InputError("it names no interface under af-packet or dpdk. Run init without --from");
    if (is_edited(other)) chosen.unused = other.method;
    return chosen;
}

}  // namespace idslb
