#pragma once

#include <deque>
#include "dpdk/memory.hpp"
#include "dpdk/port.hpp"
#include "dpdk/tap_device.hpp"
#include "record/sink.hpp"

namespace idslb {

// Spreads copies over devices by address pair, leaving out those that are down. A device that takes no more
// misses them.
class Mirror final : public Sink {
public:
    // Needs EAL, and for a device that is not a kernel interface, a heap that can still grow. Throws
    // InputError.
    Mirror(const MirrorSettings& settings, const TunnelSettings& tunnels, uint16_t mtu,
           const std::string& notes_folder);

    void take(const Copy& copy) override;
    void flush() override;

private:
    struct Device {
        std::optional<TapDevice> tap;
        std::optional<Pool> pool;  // a stalled port keeps these mbufs, and none of the packet path's
        std::unique_ptr<Port> port;
        uint32_t max_frame = 0;
        std::vector<rte_mbuf*> unsent;
    };

    void check_devices();

    MirrorSettings settings_;
    Parser parser_;
    std::vector<uint8_t> stripped_;
    uint64_t up_;  // a bit for each device
    Nanoseconds next_check_ = 0;
    std::deque<Device> devices_;
};

}  // namespace idslb
