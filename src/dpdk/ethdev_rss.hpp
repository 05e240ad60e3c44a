#pragma once

#include <rte_ethdev.h>

#include "dpdk/port.hpp"

namespace idslb {

// Makes a DPDK port put each address pair on the queue of the core that owns it.
class EthdevRss {
public:
    // Addresses only, so that fragments share a queue with their flow, unless the port cannot do that.
    static uint64_t types_for(const rte_eth_dev_info& info);
    static bool must_hash_ports(const rte_eth_dev_info& info);

    EthdevRss(uint16_t port, std::string name, const rte_eth_dev_info& info, const PortSetup& setup);

    void add_to(rte_eth_conf& conf);
    void write_key();  // for a driver that ignores what add_to() has given
    // These two are for a started port.
    void write_table(const Ownership& ownership) const;
    bool leave_out_ports();  // after a failure RSS is off, until the port starts again

    const NicRules::Spread& spread() const { return spread_; }

private:
    rte_eth_rss_conf hash_settings();

    uint16_t port_;
    uint8_t reported_key_size_;
    std::string name_;
    NicRules::Spread spread_;
    std::vector<NicRules::Rule> hash_rules_;
};

}  // namespace idslb
