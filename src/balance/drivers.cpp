// What each known driver does, as its source says. Lines are those of DPDK 24.11, under drivers/net.
#include "balance/drivers.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace idslb {
namespace {

const std::vector<DriverFacts>& known_drivers() {
    static const std::vector<DriverFacts> drivers{
        {.names = {"mlx5_pci", "mlx5_auxiliary"},
         .package = "librte-net-mlx5-25",
         .library = "librte_net_mlx5.so",
         .kernel_driver = "mlx5_core",
         .verbs_module = "mlx5_ib",
         .pci_vendor = 0x15b3,
         .pci_devices = {{0x1013, 0x1025}, {0xa2d2, 0xa2df}},
         // A TCP item alone takes fragments too (mlx5/mlx5_flow_dv.c:9533 and 9671).
         .matching = RuleMatching::masks,
         // The first rule from each thread (mlx5/mlx5_utils.c:410), should sys_mem_en be turned off.
         .heap_per_port = 4 << 20,
         .barrier = "rte_pmd_mlx5_sync_flow",  // mlx5/rte_pmd_mlx5.h:46
         // A hairpin queue holds 64 KiB by default (mlx5/mlx5_defs.h:178), which is 5 us at 100G.
         .offload_arguments = {"sys_mem_en=1", "hp_buf_log_sz=18"},
         .wants_power_of_two = true,  // it rounds up by itself (mlx5/mlx5_rxq.c:666)
         .keeps_link_up = true,       // it only clears IFF_UP (mlx5/linux/mlx5_ethdev_os.c:850)
         // imissed is out_of_buffer alone (mlx5/mlx5_stats.c:143, mlx5/linux/mlx5_ethdev_os.c:1404).
         .hidden_losses = {{"rx_phy_discard_packets", LossKind::rx_missed},
                           {"rx_phy_crc_errors", LossKind::rx_errors},
                           {"rx_phy_in_range_len_errors", LossKind::rx_errors},
                           {"hairpin_out_of_buffer", LossKind::hairpin_missed},
                           {"tx_phy_discard_packets", LossKind::tx_errors},
                           {"tx_phy_errors", LossKind::tx_errors}},
         .verifies_checksums = true},
        {.names = {"net_ice"},
         .package = "librte-net-ice25",
         .library = "librte_net_ice.so",
         .firmware_file = "intel/ice/ddp/ice.pkg",  // ice/ice_ethdev.c:2601
         .firmware_package = "firmware-intel-misc",
         .pci_vendor = 0x8086,
         .pci_devices = {{0x124c, 0x124f},
                         {0x12d1, 0x12de},
                         {0x151d, 0x151d},
                         {0x1591, 0x159b},
                         {0x1888, 0x1888},
                         {0x188a, 0x189a},
                         {0x579c, 0x579f}},
         // It ignores a partial mask on an IPv6 address (ice/ice_fdir_filter.c:2100).
         .matching = RuleMatching::whole_fields,
         .heap_per_rule = 1280,       // ice/ice_generic_flow.c:2340, ice/ice_fdir_filter.c:1382
         .wants_power_of_two = true,  // for vector RX (ice/ice_rxtx_vec_common.h:283)
         .verifies_checksums = true},
        {.names = {"net_i40e"},
         .package = "librte-net-i40e25",
         .library = "librte_net_i40e.so",
         .pci_vendor = 0x8086,
         .pci_devices = {{0x0cf8, 0x0cf8},
                         {0x0d58, 0x0d58},
                         {0x101f, 0x101f},
                         {0x104e, 0x104f},
                         {0x1572, 0x1574},
                         {0x1580, 0x158b},
                         {0x15ff, 0x15ff},
                         {0x37ce, 0x37d3}},
         // It ignores a partial mask on any address (i40e/i40e_flow.c:1882 and 2009).
         .matching = RuleMatching::whole_fields,
         .needs_hash_rules = true,  // i40e/i40e_ethdev.h:143, i40e/i40e_hash.c:586
         .wants_power_of_two = true,
         .verifies_checksums = true},
        // Its rules do not tell TCP from UDP (bnxt/bnxt_flow.c:386 and 478), so it gets none.
        {.names = {"net_bnxt"},
         .package = "librte-net-bnxt25",
         .library = "librte_net_bnxt.so",
         .pci_vendor = 0x14e4,
         .pci_devices = {{0x16c0, 0x16f1}, {0x1750, 0x1760}, {0x1800, 0x1809}},
         // The usual statistics sum the rings, and not the port (bnxt/bnxt_stats.c).
         .hidden_losses = {{"rx_stat_discard", LossKind::rx_missed},
                           {"rx_fcs_err_frames", LossKind::rx_errors},
                           {"tx_stat_discard", LossKind::tx_errors}},
         .verifies_checksums = true},
        // The rest are virtual. With checksum offload, a host may hand over frames whose checksum is not
        // filled in.
        {.names = {"net_ena"},
         .package = "librte-net-ena25",
         .library = "librte_net_ena.so",
         .pci_vendor = 0x1d0f,
         .pci_devices = {{0xec20, 0xec21}},
         .wants_power_of_two = true},  // ena/ena_ethdev.c:1670
        {.names = {"net_gve"},
         .package = "librte-net-gve25",
         .library = "librte_net_gve.so",
         .pci_vendor = 0x1ae0,
         .pci_devices = {{0x0042, 0x0042}},
         .wants_power_of_two = true,                // gve/gve_rx.c:311
         .rss_key_time = RssKeyTime::after_start},  // gve/gve_ethdev.c:209 and 986
        {.names = {"net_mana"},
         .package = "librte-net-mana25",
         .library = "librte_net_mana.so",
         .kernel_driver = "mana",
         .verbs_module = "mana_ib",
         .pci_vendor = 0x1414,
         .pci_devices = {{0x00ba, 0x00ba}},
         .rss_key_time = RssKeyTime::before_start,  // mana/mana.c:439
         .has_fixed_table = true,                   // mana/rx.c:307
         .needs_power_of_two_queues = true,         // mana/mana.c:97
         .needs_equal_queues = true},               // mana/mana.c:92
        {.names = {"net_netvsc"}, .package = "librte-net-netvsc25", .library = "librte_net_netvsc.so"},
        {.names = {"net_virtio"},
         .package = "librte-net-virtio25",
         .library = "librte_net_virtio.so",
         .pci_vendor = 0x1af4,
         .pci_devices = {{0x1000, 0x1000}, {0x1041, 0x1041}}},
        {.names = {"net_vmxnet3"},
         .package = "librte-net-vmxnet3-25",
         .library = "librte_net_vmxnet3.so",
         .pci_vendor = 0x15ad,
         .pci_devices = {{0x07b0, 0x07b0}},
         .wants_power_of_two = true,         // it rounds down by itself (vmxnet3/vmxnet3_rxtx.c:1245)
         .unreported_key_size = 40,          // vmxnet3/vmxnet3_rxtx.c:1452
         .unreported_table_size = 64,        // or twice that (vmxnet3/vmxnet3_rxtx.c:1454)
         .forces_tcp_hash = true,            // vmxnet3/vmxnet3_rxtx.c:1402
         .needs_power_of_two_queues = true,  // vmxnet3/vmxnet3_ethdev.c:624
         .rings_of_rx_queue = 2},            // vmxnet3/vmxnet3_rxtx.c:1247
    };
    return drivers;
}

template <typename Test>
const DriverFacts& find_facts(Test test) {
    static const DriverFacts none;
    const auto found = std::ranges::find_if(known_drivers(), test);
    return found != known_drivers().end() ? *found : none;
}

}  // namespace

std::string DriverFacts::with_offload_arguments(const std::string& given) const {
    std::string all = given;
    for (const std::string_view argument : offload_arguments) {
        const std::string key = "," + std::string(split(argument, '=').front()) + "=";
        if (("," + given).find(key) == std::string::npos) all.append(all.empty() ? "" : ",").append(argument);
    }
    return all;
}

const DriverFacts& facts_of_driver(std::string_view name) {
    return find_facts(
        [name](const DriverFacts& facts) { return std::ranges::count(facts.names, name) != 0; });
}

const DriverFacts& facts_of_pci_device(std::string_view folder) {
    const auto id_in = [&folder](const char* file) {
        const std::string text = read_line(std::string(folder) + file);
        return parse_number<uint16_t>(text.substr(text.find('x') + 1), 16).value_or(0);
    };
    return find_facts([vendor = id_in("/vendor"), device = id_in("/device")](const DriverFacts& facts) {
        return facts.pci_vendor == vendor && std::ranges::any_of(facts.pci_devices, [device](auto range) {
                   return device >= range.first && device <= range.second;
               });
    });
}

}  // namespace idslb
