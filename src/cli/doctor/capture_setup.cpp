#include "cli/doctor/capture_setup.hpp"

#include "base/error.hpp"

namespace idslb {
namespace {

CaptureSetup setup_under(const SuricataYaml& yaml, const std::string& method, const std::string& list) {
    CaptureSetup setup{method, {}};
    std::map<std::string, std::string> defaults;
    for (const std::string& item : yaml.items(list)) {
        CaptureSetup::Interface interface;
        for (const auto& [key, value] : yaml.values()) {
            if (key.starts_with(item + ".") && !value.empty())
                interface.options[key.substr(item.size() + 1)] = value;
        }
        interface.name = interface.take("interface");
        if (interface.name == "default") {
            defaults = interface.options;
        } else if (!interface.name.empty() && std::ranges::count(setup.interfaces, interface.name,
                                                                 &CaptureSetup::Interface::name) == 0) {
            setup.interfaces.push_back(interface);
        }
    }
    for (CaptureSetup::Interface& interface : setup.interfaces)
        interface.options.insert(defaults.begin(), defaults.end());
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

std::string CaptureSetup::Interface::take(const std::string& key) {
    const auto node = options.extract(key);
    return node ? node.mapped() : "";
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
