// net_emu0,model=mlx5,wire=PATH[,rules=N]: an emulated NIC, for tests only.
//
// Its wire is a SOCK_SEQPACKET connection to the test. A thread plays the hardware: it applies
// rte_flow rules and RSS to each frame, whether or not anyone polls. The models' limits come from
// the real drivers' source. Where that leaves a behaviour open, the less convenient one is used.
#pragma once

#include <rte_ethdev.h>

#include <atomic>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/clock.hpp"
#include "base/fd.hpp"
#include "ethdev_driver.h"
#include "headers.hpp"

enum class Model : uint8_t { none, mlx5, ice, i40e };

struct WireHeader {
    enum Kind : uint16_t {
        frame,
        describe,  // answered with JSON
        carrier,   // `queue` is 1 or 0
        hold,      // `queue` 1: no emulated port delivers until 0
        stop_port,
    };
    static constexpr int16_t by_rss = -1;   // inbound
    static constexpr int16_t hairpin = -1;  // outbound

    Kind kind;
    int16_t queue;
    uint32_t unused;
    uint64_t timestamp;
};

struct Rss {
    std::vector<uint8_t> key;
    uint64_t types = 0;
    std::vector<uint16_t> table;

    uint16_t queue_for(const Headers& headers) const;
};

// A header's bytes, and which of their bits count.
struct Masked {
    std::vector<uint8_t> spec;
    std::vector<uint8_t> mask;

    bool matches(idslb::Bytes header) const;
    bool operator==(const Masked&) const = default;
};

struct Pattern {
    std::optional<bool> tagged;
    std::vector<std::pair<uint16_t, uint16_t>> vlans;  // id and mask
    std::optional<bool> more_vlans;
    unsigned version = 0;
    uint8_t protocol = 0;
    Masked ip;
    Masked transport;

    bool matches(const Headers& headers) const;
    bool operator==(const Pattern&) const = default;
};

struct rte_flow {
    enum class Disposition : uint8_t { none, drop, queue, jump, rss };

    rte_flow_attr attributes{};
    Pattern pattern;
    Disposition disposition = Disposition::none;
    uint32_t target = 0;  // the queue or group
    Rss rss;
    bool counts = false;
    std::optional<rte_flow_action_age> age;
    idslb::Nanoseconds last_hit = 0;
    idslb::Nanoseconds last_refresh = 0;
    std::array<uint64_t, 2> live{};  // packets and bytes
    std::array<uint64_t, 2> visible{};
};

struct Nic;

struct Queue {
    struct Frame {
        std::vector<uint8_t> bytes;
        uint64_t timestamp;
    };

    Nic* nic = nullptr;
    uint16_t id = 0;
    uint16_t size = 0;
    rte_mempool* pool = nullptr;
    std::optional<rte_eth_hairpin_peer> hairpin;
    bool bound = false;
    std::deque<Frame> frames;
};

struct Nic {
    // One lock for all ports, since a hairpin joins two.
    static inline std::mutex lock;
    static inline std::map<uint16_t, Nic*> all;
    static inline bool paused = false;

    void run_hardware();
    void take_frame(const WireHeader& header, idslb::Bytes frame);
    bool send(WireHeader::Kind kind, int16_t queue, idslb::Bytes bytes) const;
    std::string describe() const;
    void stop();
    bool link_is_up() const { return carrier && enabled; }

    Model model = Model::none;
    size_t rule_capacity = 0;
    rte_eth_dev* device = nullptr;
    idslb::Fd wire;
    std::thread hardware;
    bool started = false;
    bool carrier = true;
    bool enabled = true;
    bool promiscuous = false;
    bool pause_frames = true;
    Rss rss;
    std::map<uint16_t, Queue> rx;
    std::map<uint16_t, Queue> tx;
    std::list<rte_flow> rules;
    rte_eth_stats stats{};
    uint64_t dropped_by_rules = 0;
    uint64_t hairpinned = 0;
    uint64_t rules_refused = 0;
};

const struct rte_flow_ops* flow_operations();
