#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "balance/ownership.hpp"
#include "balance/port_traits.hpp"
#include "balance/replay_pace.hpp"
#include "base/pinned.hpp"
#include "dpdk/nic_rules.hpp"

struct rte_mbuf;
struct rte_mempool;

namespace idslb {

struct QueueCounts {
    uint16_t rx;
    uint16_t tx;
};

// Each port's hairpin queues come after its ordinary ones.
struct HairpinPeer {
    uint16_t id;
    QueueCounts queues;
    uint16_t hairpin_queues;
};

struct SizedPool {
    rte_mempool* pool;
    uint32_t max_frame;
};

struct PortSetup {
    rte_mempool* pool;
    uint16_t rx_queues;
    uint16_t tx_queues;
    const Ownership* ownership;
    bool timestamps = false;
    bool lowers_link_at_end = false;  // so that the far end does not send into a stopped appliance
    uint16_t most_descriptors = UINT16_MAX;
    std::optional<uint8_t> hairpin_to{};  // the index of a port; start_ports() makes `hairpin` of it
    std::optional<HairpinPeer> hairpin{};
    std::vector<SizedPool> long_pools{};  // for frames that `pool` cannot hold, the shorter first
};

// Counted by the device, outside the outcomes.
struct PortCounters {
    uint64_t rx_missed = 0;  // dropped because a queue or the port's buffer was full
    uint64_t rx_errors = 0;
    uint64_t rx_no_mbuf = 0;  // failed allocations, not packets
    uint64_t tx_errors = 0;
    uint64_t hairpin_missed = 0;  // the part of rx_missed that a rule had counted as forwarded
};

struct Sent {
    uint16_t count;
    bool next_refused;  // the packet after those will never go; otherwise the queue was only full
};

class Port : Pinned {
public:
    virtual ~Port() = default;

    const PortTraits& traits() const { return traits_; }
    virtual std::string firmware() const { return {}; }
    // Why traffic can pass it by with no counter to show that. Empty if it cannot.
    virtual std::string blind_spot() const { return {}; }
    // A second call starts it anew, with the new setup.
    virtual void start(const PortSetup& setup) = 0;
    // Those that are slow to read can be a second old, unless they were just refreshed.
    virtual PortCounters counters() = 0;
    virtual void refresh_counters() {}
    virtual bool link_is_up() = 0;
    // Makes the far end lose or regain its link. False if the device cannot.
    virtual bool set_link(bool /*up*/) { return false; }
    // Call before start(). A link that is down then stays so until set_link(), if the device allows it.
    virtual void keep_link_down() {}

    // While it does not listen, new frames are left to the kernel. Not every device can do that.
    virtual void listen(bool /*listens*/) {}

    // Call now and then. Returns true if the device had been deleted and made again, and works once more.
    virtual bool reopen_if_replaced() { return false; }

    // The MTU as follow_mtu() last found it. That of the traits is what the buffers were sized for.
    virtual uint32_t mtu() const { return traits_.mtu; }
    // Call now and then. Returns true if something else has changed the device's MTU.
    virtual bool follow_mtu() { return false; }

    // Call now and then. Returns true if the host has begun to use a port that was kept silent.
    virtual bool give_way_to_host() { return false; }

    // Once all ports run. Null if the device takes no rte_flow rule.
    virtual std::unique_ptr<NicRules> open_rules() { return nullptr; }
    // Before any port stops.
    virtual void unbind_hairpin() {}

    // Where a paced port wants to hear of the packet path's load. Null for any other.
    virtual ReplayPace* pace() { return nullptr; }

    // For a port that holds bursts: whether that queue can be left unread for now, and lose nothing.
    virtual bool can_wait(uint16_t /*queue*/) const { return false; }

    // Called once a burst. Each queue belongs to one thread.
    virtual uint16_t receive(uint16_t queue, std::span<rte_mbuf*> mbufs) = 0;
    virtual Sent transmit(uint16_t queue, std::span<rte_mbuf*> mbufs) = 0;

protected:
    PortTraits traits_;
};

}  // namespace idslb
