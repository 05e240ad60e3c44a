#include "dpdk/xdp_port.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "dpdk/host_devices.hpp"

namespace idslb {
namespace {

// A base class, so that it is prepared before the driver binds to it and restored after.
struct PreparedInterface {
    std::unique_ptr<KernelInterface> interface;
};

class XdpPort final : PreparedInterface, public EthdevPort {
public:
    XdpPort(std::unique_ptr<KernelInterface> prepared, const PortSettings& settings, std::string name)
        : PreparedInterface{std::move(prepared)},
          EthdevPort(settings),
          name_(std::move(name)),
          is_steered_(settings.device_args.find("start_queue=") != std::string::npos) {}

    void start(const PortSetup& setup) override {
        EthdevPort::start(setup);
        queues_read_ = setup.rx_queues;
    }

    // With start_queue, the operator steers the traffic to chosen queues.
    std::string blind_spot() const override {
        const unsigned queues = is_steered_ ? 0 : interface->rx_queues();
        if (queues <= queues_read_) return {};
        return fmt::format(
            "{0} has {1} RX queues and AF_XDP reads {2}, so what comes to the others is neither inspected "
            "nor "
            "counted. Run: ethtool -L {0} combined {2}",
            name_, queues, queues_read_);
    }

private:
    std::string name_;
    bool is_steered_;
    unsigned queues_read_ = 0;
};

}  // namespace

std::optional<std::string> xdp_interface_of(const PortSettings& port) {
    constexpr std::string_view key = "iface=";
    if (!port.device.starts_with("net_af_xdp")) return std::nullopt;
    for (const std::string_view argument : split(port.device_args, ',')) {
        if (argument.starts_with(key)) return std::string(argument.substr(key.size()));
    }
    return std::nullopt;
}

std::unique_ptr<KernelInterface> look_at_xdp_interface(const PortSettings& interface,
                                                       const std::string& notes_folder) {
    // It may have an address: the host's stack gets nothing from the queues that are read.
    auto found = std::make_unique<KernelInterface>(interface, false, notes_folder);
    if (found->is_raw_ip())
        refuse_port(interface,
                    fmt::format("{0} is not an Ethernet interface. Set device = \"{0}\"", interface.device));
    return found;
}

std::unique_ptr<Port> open_xdp_port(PortSettings settings, const PortSettings& interface,
                                    const std::string& notes_folder) {
    auto prepared = look_at_xdp_interface(interface, notes_folder);
    prepared->prepare();
    prepared->keep_vlan_tags();
    settings.mtu = static_cast<uint16_t>(std::min<uint32_t>(prepared->mtu(), UINT16_MAX));
    return std::make_unique<XdpPort>(std::move(prepared), settings, interface.device);
}

}  // namespace idslb
