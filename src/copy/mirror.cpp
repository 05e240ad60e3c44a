#include "copy/mirror.hpp"

#include "base/log.hpp"
#include "dpdk/ethdev_port.hpp"
#include "dpdk/kernel_port.hpp"
#include "dpdk/mbuf.hpp"

namespace idslb {

Mirror::Mirror(const MirrorSettings& settings, uint16_t mtu, const std::string& notes_folder)
    : snap_length_(settings.snap_length) {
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
        device.pool.emplace("mirror-" + std::to_string(pools++),
                            rx_queues * traits.rx_descriptors + traits.tx_descriptors + 512, 0,
                            traits.max_frame(), traits.node);
        device.port->start({device.pool->get(), rx_queues, 1, &one_queue, false});
    }
}

void Mirror::take(const Copy& copy) {
    Device& device = devices_[uint64_t{copy.pair_hash} * devices_.size() >> 32];
    const Bytes frame = copy.packet.frame.first(std::min<size_t>(copy.packet.frame.size(), snap_length_));
    if (device.tap) {
        ++(device.tap->send(frame) ? packets : missed);
    } else if (rte_mbuf* mbuf = frame.size() <= device.port->traits().max_frame()
                                    ? rte_pktmbuf_alloc(device.pool->get())
                                    : nullptr) {
        std::ranges::copy(frame, data_of(mbuf));
        set_length(mbuf, frame.size());
        device.unsent.push_back(mbuf);
    } else {
        ++missed;
    }
}

// Until that works, the device's copies count as missed.
void Mirror::reopen_devices() {
    next_check_ = monotonic_time() + second;
    for (const Device& device : devices_) {
        try {
            if (device.port) device.port->reopen_if_replaced();
        } catch (const std::exception& error) {
            log::write(log::Level::debug, error.what());
        }
    }
}

void Mirror::flush() {
    if (monotonic_time() > next_check_) reopen_devices();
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
