#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace idslb {

// What a rule means on a driver. Trying a rule cannot show this: drivers accept masks that they ignore.
enum class RuleMatching : uint8_t {
    unknown,       // so nothing is offloaded
    whole_fields,  // addresses and ports, each whole or not at all
    masks,         // also prefixes, VLAN tags, TCP flags and fragments
};

// Where a loss that only an extended statistic shows is added.
enum class LossKind : uint8_t { rx_missed, rx_errors, hairpin_missed, tx_errors };

struct HiddenLoss {
    std::string_view xstat;
    LossKind kind;
};

struct DriverFacts {
    std::vector<std::string_view> names{};  // as DPDK reports them
    std::string_view package{};
    std::string_view library{};
    std::string_view kernel_driver{};  // that must stay bound; empty if DPDK takes the device over
    std::string_view firmware_file{};  // that the driver loads, under /lib/firmware
    std::string_view firmware_package{};
    uint16_t pci_vendor = 0;
    std::vector<std::pair<uint16_t, uint16_t>> pci_devices{};  // ranges of device ids

    RuleMatching matching = RuleMatching::unknown;
    uint32_t heap_per_rule = 0;  // bytes of DPDK's heap
    uint32_t heap_per_port = 0;
    std::string_view barrier{};  // the function that waits until changes of rules are in force
    std::vector<std::string_view> offload_arguments{};

    bool needs_hash_rules = false;    // to leave the ports out of RSS
    bool wants_power_of_two = false;  // descriptors
    bool keeps_link_up = false;       // unless its firmware is told otherwise
    std::vector<HiddenLoss> hidden_losses{};

    bool is_known() const { return !names.empty(); }
    // The device's arguments, with those that offload needs added unless they are given.
    std::string with_offload_arguments(const std::string& given) const;
    uint64_t heap_for_rules(uint32_t rules) const { return heap_per_port + uint64_t{rules} * heap_per_rule; }
};

// Both return empty facts for a driver that is not listed.
const DriverFacts& facts_of_driver(std::string_view name);
// `folder` is the device's, in sysfs.
const DriverFacts& facts_of_pci_device(std::string_view folder);

}  // namespace idslb
