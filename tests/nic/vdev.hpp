// What the two test drivers share: registering as a vdev, and becoming an ethdev.
#pragma once

#include <rte_dev.h>
#include <rte_devargs.h>
#include <rte_kvargs.h>
#include <rte_malloc.h>

#include <array>
#include <memory>
#include <string>

#include "ethdev_driver.h"

class Operations {
public:
    // `function` is a lambda without captures.
    template <typename Function>
    void set(DeviceOperation operation, Function function) {
        table_.at(static_cast<size_t>(operation)) = reinterpret_cast<void*>(+function);
    }
    void* const* table() const { return table_.data(); }

private:
    std::array<void*, 192> table_{};
};

inline rte_device* device_of(rte_vdev_device* vdev) {
    return reinterpret_cast<rte_device*>(reinterpret_cast<void**>(vdev) + 2);  // after the list links
}

inline std::string device_argument(rte_vdev_device* vdev, const char* key, const char* fallback = "") {
    const std::unique_ptr<rte_kvargs, void (*)(rte_kvargs*)> arguments(
        rte_kvargs_parse(rte_dev_devargs(device_of(vdev))->args, nullptr), rte_kvargs_free);
    const char* value = rte_kvargs_get(arguments.get(), key);
    return value != nullptr ? value : fallback;
}

template <typename State>
State& state_of(rte_eth_dev* device) {
    return *static_cast<State*>(device->process_private);
}

inline rte_eth_dev* create_device(rte_vdev_device* vdev, const Operations& operations, void* state,
                                  eth_rx_burst_t receive, eth_tx_burst_t transmit) {
    const char* name = rte_dev_name(device_of(vdev));
    rte_eth_dev* device = rte_eth_dev_allocate(name);
    if (device == nullptr) return nullptr;
    device->device = device_of(vdev);
    device->dev_ops = operations.table();
    device->process_private = state;
    device->rx_pkt_burst = receive;
    device->tx_pkt_burst = transmit;
    device->data->mac_addrs = static_cast<rte_ether_addr*>(rte_zmalloc(name, sizeof(rte_ether_addr), 0));
    device->data->dev_link.link_status = RTE_ETH_LINK_UP;
    device->data->numa_node = SOCKET_ID_ANY;
    rte_eth_dev_probing_finish(device);

    uint16_t id = 0;
    const bool layouts_fit = rte_eth_dev_get_port_by_name(name, &id) == 0 && id == device->data->port_id &&
                             device->data->mtu == RTE_ETHER_MTU && rte_eth_dev_socket_id(id) == SOCKET_ID_ANY;
    return layouts_fit ? device : nullptr;
}

inline bool register_driver(rte_vdev_driver& driver, const char* name,
                            int (*probe)(rte_vdev_device*)) noexcept {
    driver.name = name;
    driver.probe = probe;
    driver.remove = [](rte_vdev_device* vdev) {
        const rte_eth_dev* device = rte_eth_dev_allocated(rte_dev_name(device_of(vdev)));
        return device != nullptr ? rte_eth_dev_close(device->data->port_id) : 0;
    };
    rte_vdev_register(&driver);
    return true;
}
