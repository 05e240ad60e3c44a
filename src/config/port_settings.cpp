#include "config/port_settings.hpp"

#include <fmt/core.h>
#include <net/if.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "config/suricata_options.hpp"

namespace idslb {
namespace {

// [domain:]bus:slot.function
std::optional<std::string> full_pci_address(std::string_view text) {
    auto parts = split(text, ':');
    if (parts.size() == 2) parts.insert(parts.begin(), "0");
    const auto tail = split(parts.back(), '.');
    if (parts.size() != 3 || tail.size() != 2) return std::nullopt;
    const auto domain = parse_number<uint32_t>(parts[0], 16);
    const auto bus = parse_number<uint8_t>(parts[1], 16);
    const auto slot = parse_number<uint8_t>(tail[0], 16);
    const auto function = parse_number<uint8_t>(tail[1], 16);
    if (!domain || !bus || !slot || !function || *slot > 0x1f || *function > 7) return std::nullopt;
    return fmt::format("{:04x}:{:02x}:{:02x}.{}", *domain, *bus, *slot, *function);
}

bool is_vmbus_id(std::string_view text) {
    constexpr std::string_view form = "00000000-0000-0000-0000-000000000000";
    return std::ranges::equal(text, form, [](unsigned char letter, char wanted) {
        return wanted == '-' ? letter == '-' : std::isxdigit(letter) != 0;
    });
}

constexpr const char* device_forms =
    R"(a PCI address ("0000:3b:00.0"), a kernel interface ("eth1"), a VMBus id or a DPDK vdev ("net_null0"))";

bool parse_device(const std::string& written, PortSettings& port) {
    const size_t comma = written.find(',');
    port.device = written.substr(0, comma);
    if (comma != std::string::npos) port.device_args = written.substr(comma + 1);

    if (const auto address = full_pci_address(port.device)) {
        port.kind = DeviceKind::pci;
        port.device = *address;
    } else if (is_vmbus_id(port.device)) {
        port.kind = DeviceKind::vmbus;
        port.device = lowercase(port.device);
    } else if (port.device.starts_with("net_")) {
        port.kind = DeviceKind::vdev;
    }
    return port.kind != DeviceKind::kernel ||
           (written.size() < IFNAMSIZ && written.find_first_of(":/, \t\n") == std::string::npos);
}

void read_device(const Section& section, PortSettings& port) {
    const auto written = section.text("device");
    if (!written) section.refuse("device", fmt::format("is missing. Give {}", device_forms));
    if (!parse_device(*written, port))
        section.refuse("device", fmt::format("\"{}\" is not {}", *written, device_forms));
}

std::optional<Nanoseconds> read_silent_after(const Section& section) {
    constexpr Nanoseconds week = second * 3600 * 24 * 7;
    if (lowercase(section.text("silent_after").value_or("")) == "off") return 0;
    return section.duration("silent_after", second, week);
}

void read_kernel_settings(const Section& section, PortSettings& port) {
    assign(port.burst, section.number<uint32_t>("burst", 0, max_burst));
    assign(port.filter, section.text("filter"));
    if (port.kind == DeviceKind::kernel) return;
    if (port.burst != 0)
        section.refuse("burst", "is for a kernel interface. Under DPDK, raise dpdk.ring_size instead");
    if (!port.filter.empty())
        section.refuse("filter", "is for a kernel interface. Under DPDK, write a [[rule]] instead");
}

bool is_interface_name(const std::string& name) {
    return !name.empty() && name.size() < IFNAMSIZ && name.find_first_of(":/, \t\n") == std::string::npos;
}

// `usual` is from Suricata's --reject-dev, if suricata.args has that.
void read_reject_via(const Section& section, const std::string& usual, PortSettings& port) {
    port.reject_via = usual.empty() && port.kind == DeviceKind::kernel ? port.device : usual;
    const auto written = section.text("reject_via");
    if (!written) return;
    if (!is_interface_name(*written)) section.refuse("reject_via", R"(must be a kernel interface, or "off")");
    port.reject_via = lowercase(*written) == "off" ? "" : *written;
}

void check_passive_settings(const Section& section, const PortSettings& port, const Settings& settings) {
    for (const char* key : {"burst", "reject_via"}) {
        if (settings.is_inline() && section.has(key))
            section.refuse(key, R"(is for a port that only listens, with mode = "ids". Remove it)");
    }
    if (settings.is_inline()) return;
    const auto waits_beside_it = [&port](const PortSettings& other) {
        return other.link == port.link && other.burst != 0;
    };
    if (port.burst == 0 && std::ranges::any_of(settings.ports, waits_beside_it))
        section.refuse("burst",
                       "is missing. Give it to all ports of a link, or their packets lose their order");
}

PortSettings read_port(const Section& section, const std::vector<PortSettings>& earlier) {
    PortSettings port;
    port.origin = section.origin("device");
    read_device(section, port);
    port.name = section.text("name").value_or(port.device);
    for (const PortSettings& other : earlier) {
        if (other.device == port.device)
            section.refuse("device", fmt::format("is port \"{}\" already", other.name));
        if (other.name == port.name) section.refuse("name", "is taken by the port at " + other.origin);
    }
    port.mtu = section.number<uint16_t>("mtu", 68, 16000);
    assign(port.promiscuous, section.flag("promiscuous"));
    port.needs_promiscuous = section.flag("promiscuous").value_or(false);
    assign(port.multicast, section.flag("multicast"));
    assign(port.propagate_link, section.flag("propagate_link"));
    port.rx_descriptors = section.number<uint16_t>("rx_descriptors", 32, 32768);
    port.tx_descriptors = section.number<uint16_t>("tx_descriptors", 32, 32768);
    port.silent_after = read_silent_after(section);
    if (section.has("checksums"))
        assign(port.checksums.emplace(), section.choice("checksums", checksums_names));
    read_kernel_settings(section, port);
    return port;
}

void pair_with_peer(const Section& section, uint8_t index, std::vector<PortSettings>& ports) {
    const auto name = section.text("peer");
    if (!name) return;
    const auto found = std::ranges::find(ports, *name, &PortSettings::name);
    if (found == ports.end()) {
        std::vector<std::string> names;
        std::ranges::transform(ports, std::back_inserter(names), &PortSettings::name);
        section.refuse("peer",
                       fmt::format("\"{}\" names no port. The ports are: {}", *name, join(names, ", ")));
    }
    const auto peer = static_cast<uint8_t>(found - ports.begin());
    if (peer == index) section.refuse("peer", "names the port itself. Name the port where its packets leave");
    for (const auto& [one, other] : {std::pair(index, peer), std::pair(peer, index)}) {
        if (const auto taken = ports[one].peer; taken && *taken != other) {
            section.refuse("peer", fmt::format(R"(clashes: "{}" is paired with "{}" already)",
                                               ports[one].name, ports[*taken].name));
        }
        ports[one].peer = other;
    }
    if (found->mtu && ports[index].mtu && found->mtu != ports[index].mtu) {
        section.refuse("mtu", fmt::format("differs from that of its peer \"{}\". Give both the same", *name));
    }
}

void join_link(const std::vector<Section>& sections, size_t index, Settings& settings) {
    PortSettings& port = settings.ports[index];
    const auto own = read_name(sections[index], "link");
    const auto peers = port.peer ? read_name(sections[*port.peer], "link") : std::nullopt;
    if (own && peers && own != peers) {
        sections[index].refuse("link", "differs from its peer's. The two ports of a pair are one link");
    }
    const std::string name = own.value_or(peers.value_or(settings.name));
    const auto found = std::ranges::find(settings.links, name);
    port.link = static_cast<uint8_t>(found - settings.links.begin());
    if (found == settings.links.end()) settings.links.push_back(name);
}

}  // namespace

PortSettings port_of_device(const std::string& device, const std::string& origin) {
    PortSettings port;
    port.origin = origin;
    if (!parse_device(device, port))
        throw InputError(fmt::format("{}: \"{}\" is not {}", origin, device, device_forms));
    port.name = port.device;
    return port;
}

bool is_plain_name(std::string_view name) {
    const auto plain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
    };
    return !name.empty() && name.size() < 32 && std::ranges::all_of(name, plain);
}

std::optional<std::string> read_name(const Section& section, const std::string& key) {
    auto name = section.text(key);
    if (name && !is_plain_name(*name)) section.refuse(key, "must be up to 31 letters, digits, - and _");
    return name;
}

void read_ports(const Section& root, Settings& settings) {
    const auto sections =
        root.tables("port", {"name", "device", "peer", "link", "mtu", "promiscuous", "multicast",
                             "rx_descriptors", "tx_descriptors", "propagate_link", "silent_after",
                             "checksums", "burst", "filter", "reject_via"});
    if (sections.size() > max_ports)
        root.refuse("port", fmt::format("is given more than {} times", max_ports));
    for (const Section& section : sections) settings.ports.push_back(read_port(section, settings.ports));
    for (size_t i = 0; i < sections.size(); ++i)
        pair_with_peer(sections[i], static_cast<uint8_t>(i), settings.ports);
    for (size_t i = 0; i < sections.size(); ++i) {
        if (settings.is_inline() && !settings.ports[i].peer) {
            sections[i].refuse("peer",
                               "is missing. Inline, a port needs a peer where its packets leave; "
                               "to listen only, use mode = \"ids\"");
        }
        join_link(sections, i, settings);
    }
    const std::string reject_device = value_of_option(settings.suricata.args, "--reject-dev");
    for (size_t i = 0; i < sections.size(); ++i) {
        check_passive_settings(sections[i], settings.ports[i], settings);
        if (!settings.is_inline()) read_reject_via(sections[i], reject_device, settings.ports[i]);
    }
    if (settings.links.empty()) settings.links.push_back(settings.name);
}

}  // namespace idslb
