#include "copy/mirror.hpp"

#include "balance/device_choice.hpp"
#include "base/hot_loop.hpp"
#include "base/log.hpp"
#include "dpdk/ethdev_port.hpp"
#include "dpdk/kernel_port.hpp"
#include "dpdk/mbuf.hpp"

namespace idslb {

Mirror::Mirror(const MirrorSettings& settings, const TunnelSettings& tunnels, uint16_t mtu,
               const std::string& notes_folder)
    : settings_(settings), parser_(tunnels, 0, true), up_(first_bits(settings.devices.size())) {
    constexpr uint32_t longest_mtu = 65000;  // an mbuf holds less than 64 KiB
    static unsigned pools = 0;
    static const Ownership one_queue({0}, 1);
    for (PortSettings given : settings.devices) {
        Device& device = devices_.emplace_back();
        const bool kernel = given.kind == DeviceKind::kernel;
        if (kernel && TapDevice::is_absent_or_tap(given.device)) {
            device.tap.emplace(given, mtu);
            continue;
        }
        given.promiscuous = given.multicast = false;
        device.port = kernel ? std::unique_ptr<Port>(std::make_unique<KernelPort>(given, true, notes_folder))
                             : std::make_unique<EthdevPort>(given);
        const PortTraits& traits = device.port->traits();
        // Some drivers cannot start without an RX queue.
        const uint16_t rx_queues = kernel ? 0 : std::min<uint16_t>(traits.max_rx_queues, 1);
        // The port's own buffers stay small under a huge MTU, but a mirror has only this one pool.
        device.max_frame = PortTraits::frame_of_mtu(std::min(device.port->mtu(), longest_mtu));
        device.pool.emplace("mirror-" + std::to_string(pools++),
                            rx_queues * traits.rx_descriptors + traits.tx_descriptors + 512, 0,
                            device.max_frame, traits.node);
        device.port->start({device.pool->get(), rx_queues, 1, &one_queue, false});
    }
}

void Mirror::take(const Copy& copy) {
    Device& device = devices_[choose_device(copy.pair_hash, devices_.size(), up_)];
    const Bytes whole = stripped(parser_, copy.packet.frame, settings_.strip, stripped_);
    const Bytes frame = whole.first(std::min<size_t>(whole.size(), settings_.snap_length));
    if (device.tap) {
        ++(device.tap->send(frame) ? packets : missed);
    } else if (rte_mbuf* mbuf =
                   frame.size() <= device.max_frame ? rte_pktmbuf_alloc(device.pool->get()) : nullptr) {
        std::ranges::copy(frame, data_of(mbuf));
        set_length(mbuf, frame.size());
        device.unsent.push_back(mbuf);
    } else {
        ++missed;
    }
}

void Mirror::check_devices() {
    next_check_ = monotonic_time() + 100 * millisecond;
    for (size_t i = 0; i < devices_.size(); ++i) {
        const Device& device = devices_[i];
        try {
            if (device.port) device.port->reopen_if_replaced();
        } catch (const std::exception& error) {
            log::write(log::Level::debug, error.what());
        }
        const bool is_up = device.tap ? device.tap->is_up() : device.port->link_is_up();
        if (is_up == ((up_ >> i & 1) != 0)) continue;
        up_ ^= 1ULL << i;
        const std::string& name = settings_.devices[i].device;
        if (is_up) {
            log::info("mirror \"{}\": {} is up, and gets its address pairs back", settings_.name, name);
        } else {
            log::warning("mirror \"{}\": {} is down, so {}", settings_.name, name,
                         up_ != 0 ? "the other devices get its address pairs" : "copies are missed");
        }
    }
}

void Mirror::flush() {
    if (monotonic_time() > next_check_) check_devices();
    for (Device& device : devices_) {
        for (std::span<rte_mbuf*> rest = device.unsent; !rest.empty();) {
            const Sent sent = device.port->transmit(0, rest);
            const size_t refused = sent.next_refused ? 1 : sent.count == 0 ? rest.size() : 0;
            rte_pktmbuf_free_bulk(rest.data() + sent.count, static_cast<unsigned>(refused));
            packets += sent.count;
            missed += refused;
            rest = rest.subspan(sent.count + refused);
        }
        device.unsent.clear();
    }
}

}  // namespace idslb
