#pragma once

#include <rte_ethdev.h>

#include "config/settings.hpp"
#include "dpdk/port.hpp"

namespace idslb {

// A PCI device or a vdev, driven by DPDK.
class EthdevPort final : public Port {
public:
    // Throws InputError if the device is missing, or lacks something that the settings ask for.
    explicit EthdevPort(PortSettings settings);
    ~EthdevPort() override;

    void start(const PortSetup& setup) override;
    PortCounters counters() override;
    bool link_is_up() override;
    bool set_link(bool up) override;
    std::unique_ptr<NicRules> open_rules() override;
    void unbind_hairpin() override;
    uint16_t receive(uint16_t queue, std::span<rte_mbuf*> mbufs) override;
    Sent transmit(uint16_t queue, std::span<rte_mbuf*> mbufs) override;

private:
    void choose_mtu();
    uint16_t choose_descriptors(const char* key, std::optional<uint16_t> asked, uint16_t usual,
                                const rte_eth_desc_lim& limits) const;
    uint64_t rss_types() const;
    void configure(const PortSetup& setup);
    void add_hairpin_queues(QueueCounts own, const HairpinPeer& peer);
    void spread_over_queues(const PortSetup& setup);
    void open_filters();
    void check(int result, const char* action) const;

    PortSettings settings_;
    uint16_t id_ = 0;
    rte_eth_dev_info info_{};
    std::vector<uint8_t> rss_key_;
    std::vector<uint16_t> rss_queues_;
    std::optional<HairpinPeer> hairpin_;
    uint16_t rx_queues_ = 0;
};

}  // namespace idslb
