#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "base/clock.hpp"

namespace idslb {

enum class DeviceKind : uint8_t { pci, kernel, vdev, vmbus };

enum class Checksums : uint8_t { check, ignore, automatic };
inline constexpr auto checksums_names = std::to_array<std::string_view>({"check", "ignore", "auto"});

inline constexpr uint32_t max_burst = 16'000'000;

struct PortSettings {
    std::string name;
    std::string origin;  // "file:line", for messages
    DeviceKind kind = DeviceKind::kernel;
    std::string device;  // a PCI address or a VMBus id is in its full, lower-case form
    std::string device_args;
    std::optional<uint8_t> peer;
    uint8_t link = 0;
    std::optional<uint16_t> mtu;
    bool promiscuous = true;
    bool needs_promiscuous = false;  // the config says so itself, so a device without that mode is refused
    bool multicast = true;
    bool propagate_link = true;
    bool stays_up =
        false;  // with no process alive, for the kernel to forward; it follows from appliance_down
    std::optional<uint16_t> rx_descriptors;
    std::optional<uint16_t> tx_descriptors;
    std::optional<Nanoseconds> silent_after;  // 0 is off; by default it depends on the mode
    std::optional<Checksums> checksums;
    uint32_t burst = 0;      // packets that may wait in the port for a busy worker
    std::string filter;      // empty takes every frame
    std::string reject_via;  // in ids, the kernel interface that sends its resets; empty for none

    // Whether it is a NIC, real or virtual, that DPDK finds on a bus.
    bool is_on_a_bus() const { return kind == DeviceKind::pci || kind == DeviceKind::vmbus; }

    // Wherever in the file each stands, and leaving out what a reload can change.
    bool operator==(const PortSettings& other) const {
        const auto values = [](const PortSettings& port) {
            return std::tie(port.name, port.device, port.device_args, port.peer, port.link, port.mtu,
                            port.promiscuous, port.multicast, port.propagate_link, port.rx_descriptors,
                            port.tx_descriptors, port.checksums, port.burst, port.filter, port.reject_via);
        };
        return values(*this) == values(other);
    }
};

}  // namespace idslb
