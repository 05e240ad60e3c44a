// net_emu[_MODEL_]0,wire=PATH[,rules=N][,blocks=N][,fail=CALL][,fault=NAME]: an emulated NIC, for tests only.
//
// Its wire is a SOCK_SEQPACKET connection to the test. A thread plays the hardware: it applies
// rte_flow rules and RSS to each frame, whether or not anyone polls. A model has its driver's name,
// and misleads as that does: see models.cpp. Where the source leaves a behaviour open, the less
// convenient one is used. `fail` makes one driver call fail, and `fault` makes the hardware misbehave.
#pragma once

#include <rte_ethdev.h>
#include <rte_malloc.h>

#include <atomic>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/clock.hpp"
#include "base/fd.hpp"
#include "ethdev_driver.h"
#include "headers.hpp"

enum class Model : uint8_t { none, mlx5, ice, i40e, bnxt, ena, gve, mana, virtio, vmxnet3 };

constexpr bool is_virtual(Model model) {
    return model >= Model::ena;
}

// Where a frame can be lost. A model shows each in its usual statistics, or only in an extended one.
enum class Loss : uint8_t { none, port_buffer, bad_crc, hairpin_queue, tx_buffer, rx_queue, too_long, count };

struct WireHeader {
    enum Kind : uint16_t {
        frame,
        describe,  // answered with JSON
        carrier,   // `queue` is 1 or 0; each end says whether it drives the cable
        hold,      // `queue` 1: no emulated port delivers until 0
        stop_port,
        lose,  // from now on, frames are lost at the place `queue`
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
    uint64_t types_without_ports = 0;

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
    Masked destination;
    std::optional<bool> tagged;
    std::vector<std::pair<uint16_t, uint16_t>> vlans;  // id and mask
    std::optional<bool> more_vlans;
    unsigned version = 0;
    uint8_t protocol = 0;
    Masked ip;
    Masked transport;
    std::optional<bool> fragment;

    bool matches(const Headers& headers) const;
    bool operator==(const Pattern&) const = default;
};

struct FreeBlock {
    void operator()(void* block) const { rte_free(block); }
};
using HeapBlock = std::unique_ptr<void, FreeBlock>;

struct rte_flow {
    enum class Disposition : uint8_t { none, drop, queue, jump, rss, hash_only };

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
    std::vector<HeapBlock> memory;
    idslb::Nanoseconds gone_at = UINT64_MAX;  // once it has been destroyed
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
    bool transmit(int16_t queue, idslb::Bytes frame);  // false if the wire is busy
    void lose(Loss place) { ++lost.at(static_cast<size_t>(place)); }
    std::string describe() const;
    void stop();
    void set_enabled(bool value);
    // mlx5 reads back the flag that it set, whatever the firmware does with the cable.
    bool link_is_up() const { return carrier && enabled; }
    bool drives_cable() const { return enabled || fault == "keeps_link"; }

    std::string failing_call;
    std::string fault;
    size_t blocks_per_rule = 0;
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
    std::list<rte_flow> destroyed_rules;  // that still match
    std::map<std::thread::id, HeapBlock> thread_caches;
    uint16_t table_size = 0;
    bool has_given_key = false;  // and not the device's own
    Loss losing_at = Loss::none;

    // The ledger, which no driver call shows.
    uint64_t frames_in = 0;
    uint64_t frames_out = 0;
    std::array<uint64_t, static_cast<size_t>(Loss::count)> lost{};
    uint64_t no_mbuf = 0;
    uint64_t dropped_by_rules = 0;
    uint64_t hairpinned = 0;
    uint64_t rules_refused = 0;
};

// flow_rules.cpp
struct Refusal {
    int code;
    const char* reason;
};
void require(bool condition, const char* reason, int code = ENOTSUP);
const struct rte_flow_ops* flow_operations();

// virtual_models.cpp
void describe_virtual_device(const Nic& nic, rte_eth_dev_info& info);
// These return 0, or a negative error number.
int configure_virtual_device(Nic& nic);
int check_virtual_queue(const Nic& nic, uint16_t descriptors);
int update_virtual_hash(Nic& nic, const rte_eth_rss_conf& conf);
void start_virtual_device(Nic& nic);
size_t most_bytes_in_a_buffer(const Nic& nic);

// models.cpp
void describe_device(const Nic& nic, rte_eth_dev_info& info);
// Throws Refusal, or changes the rule to what the driver would really program.
void translate_rule(const Nic& nic, rte_flow& rule);
void allocate_for_rule(Nic& nic, rte_flow& rule);
rte_eth_stats usual_statistics(const Nic& nic);
std::vector<std::pair<std::string, uint64_t>> extended_statistics(const Nic& nic);
