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

// When a driver takes the key and the types of RSS.
enum class RssKeyTime : uint8_t { with_configuration, before_start, after_start };

struct DriverFacts {
    std::vector<std::string_view> names{};  // as DPDK reports them
    std::string_view package{};
    std::string_view library{};
    std::string_view kernel_driver{};  // that must stay bound; empty if DPDK takes the device over
    std::string_view verbs_module{};   // of the kernel, through which DPDK then drives it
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
    bool verifies_checksums = false;  // so that its word on them is taken

    RssKeyTime rss_key_time = RssKeyTime::with_configuration;
    uint8_t unreported_key_size = 0;
    uint16_t unreported_table_size = 0;
    bool has_fixed_table = false;  // which repeats the queues in their order
    bool forces_tcp_hash = false;  // on a device that offers a hash of UDP ports too

    bool needs_power_of_two_queues = false;  // for RX
    bool needs_equal_queues = false;         // as many for TX as for RX
    uint8_t rings_of_rx_queue = 1;           // each holds an mbuf for every descriptor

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
