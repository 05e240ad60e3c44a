#include "dpdk/xdp_port.hpp"

#include "base/log.hpp"
#include "base/text.hpp"

namespace idslb {
namespace {

// A base class, so that it is prepared before the driver binds to it and restored after.
struct PreparedInterface {
    std::unique_ptr<KernelInterface> interface;
};

class XdpPort final : PreparedInterface, public EthdevPort {
public:
    XdpPort(std::unique_ptr<KernelInterface> prepared, const PortSettings& settings, std::string name)
        : PreparedInterface{std::move(prepared)}, EthdevPort(settings), name_(std::move(name)) {}

    void start(const PortSetup& setup) override {
        EthdevPort::start(setup);
        if (interface->rx_queues() <= setup.rx_queues) return;
        log::warning(
            "{0} has {1} RX queues and AF_XDP reads {2}, so what comes to the others is neither inspected "
            "nor "
            "counted. Run: ethtool -L {0} combined {2}",
            name_, interface->rx_queues(), setup.rx_queues);
    }

private:
    std::string name_;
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

std::unique_ptr<Port> open_xdp_port(PortSettings settings, const PortSettings& interface,
                                    const std::string& notes_folder) {
    // An address does no harm inline, as the host's stack no longer sees the frames.
    auto prepared = std::make_unique<KernelInterface>(interface, false, notes_folder);
    prepared->prepare();
    prepared->keep_vlan_tags();
    settings.mtu = prepared->mtu();
    return std::make_unique<XdpPort>(std::move(prepared), settings, interface.device);
}

}  // namespace idslb
