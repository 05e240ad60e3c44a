#pragma once

#include <deque>
#include "dpdk/memory.hpp"
#include "dpdk/port.hpp"
#include "dpdk/tap_device.hpp"
#include "record/sink.hpp"

namespace idslb {

// Spreads copies over devices by address pair. A device that takes no more misses them.
class Mirror final : public Sink {
public:
    // Needs EAL, and for a device that is not a kernel interface, a heap that can still grow. Throws
    // InputError.
    Mirror(const MirrorSettings& settings, uint16_t mtu, const std::string& notes_folder);

    void take(const Copy& copy) override;
    void flush() override;

private:
    struct Device {
        std::optional<TapDevice> tap;
        std::optional<Pool> pool;  // a stalled port keeps these mbufs, and none of the packet path's
        std::unique_ptr<Port> port;
        std::vector<rte_mbuf*> unsent;
    };

    void reopen_devices();

    uint32_t snap_length_;
    Nanoseconds next_check_ = 0;
    std::deque<Device> devices_;
};

}  // namespace idslb
