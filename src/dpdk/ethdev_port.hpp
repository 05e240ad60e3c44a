#pragma once

#include <rte_ethdev.h>

#include "config/settings.hpp"
#include "dpdk/ethdev_counters.hpp"
#include "dpdk/ethdev_rss.hpp"

namespace idslb {

// A PCI device or a vdev, driven by DPDK.
class EthdevPort : public Port {
public:
    // Throws InputError if the device lacks something that the settings ask for. Any other failure, here
    // or in start(), may pass, and is another exception.
    explicit EthdevPort(PortSettings settings);
    ~EthdevPort() override;

    void start(const PortSetup& setup) override;
    std::string firmware() const override;
    uint32_t mtu() const override { return mtu_; }
    PortCounters counters() override { return counters_.read(); }
    void refresh_counters() override { counters_.read_hidden_losses(); }
    bool link_is_up() override;
    bool set_link(bool up) override;
    std::unique_ptr<NicRules> open_rules() override;
    void unbind_hairpin() override;
    uint16_t receive(uint16_t queue, std::span<rte_mbuf*> mbufs) override;
    Sent transmit(uint16_t queue, std::span<rte_mbuf*> mbufs) override;

private:
    // The emulated NICs are vdevs too.
    bool is_a_nic() const { return settings_.is_on_a_bus() || facts_.is_known(); }
    void choose_mtu();
    void set_mtu();
    uint16_t choose_descriptors(const char* key, std::optional<uint16_t> asked, uint16_t usual,
                                const rte_eth_desc_lim& limits) const;
    rte_eth_dev_info read_info() const;
    uint16_t find_rss_table_size() const;
    void start_queues(const PortSetup& setup);
    void configure(const PortSetup& setup);
    void add_hairpin_queues(QueueCounts own, const HairpinPeer& peer);
    void set_promiscuous_mode();
    void open_filters();
    std::vector<NicRules::Destination> accepted_destinations() const;
    void check(int result, const char* action) const;

    PortSettings settings_;
    uint16_t id_;
    rte_eth_dev_info info_;
    const DriverFacts& facts_;
    uint16_t mtu_ = 0;
    EthdevCounters counters_;
    std::optional<EthdevRss> rss_;
    std::optional<PortSetup> setup_;  // once it has been started
};

}  // namespace idslb
