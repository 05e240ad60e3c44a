#pragma once

#include "balance/drivers.hpp"
#include "base/clock.hpp"
#include "dpdk/port.hpp"

namespace idslb {

// A DPDK port's losses, including those that its driver shows only as extended statistics.
class EthdevCounters {
public:
    EthdevCounters(uint16_t port, std::string name, const DriverFacts& facts);

    PortCounters read();
    void read_hidden_losses();

private:
    void note(int result);

    uint16_t port_;
    std::string name_;
    const DriverFacts& facts_;
    PortCounters usual_;
    PortCounters hidden_;
    Nanoseconds hidden_read_at_ = 0;
    bool has_warned_ = false;
};

}  // namespace idslb
