#pragma once

#include <net/if_arp.h>

#include <string>

#include "base/clock.hpp"
#include "base/pinned.hpp"
#include "config/settings.hpp"
#include "wire/interface_knobs.hpp"

namespace idslb {

// Whether an interface of this ARPHRD type has IP packets with no Ethernet header, as tun and WireGuard do.
bool carries_raw_ip(uint16_t type);
bool is_raw_ip_interface(const std::string& name);  // false if there is none

// Prepares a kernel interface for capture, and puts it back as it was. What it changed is noted in
// `notes_folder`, so that the next run can put it back if this one is killed. A port that `stays_up` is left
// prepared.
class KernelInterface : Pinned {
public:
    // Only looks. Throws InputError if the interface is missing or unfit.
    KernelInterface(PortSettings settings, bool inline_mode, const std::string& notes_folder);
    ~KernelInterface();

    void prepare(bool raises = true);
    // XDP never sees a tag that the NIC has taken off.
    void keep_vlan_tags();
    // Takes over the interface that now has the name, as prepare() did the first. Throws if it is unfit.
    void adopt_replacement();
    // Returns true if something else has changed the MTU. That value then stays when the appliance ends.
    bool follow_mtu();
    // Returns true if the host has begun to use a passive interface, which then has its ARP and IPv6 back.
    bool give_way_to_host();
    bool set_up(bool up) {
        is_kept_down_ = false;
        return knobs_.write("up", up ? 1 : 0);
    }
    void keep_down() { is_kept_down_ = true; }

    int index() const { return index_; }
    // Without the room for tags that prepare() adds to an inline interface.
    uint32_t mtu() const { return mtu_; }
    bool is_loopback() const { return type_ == ARPHRD_LOOPBACK; }
    bool is_raw_ip() const { return carries_raw_ip(type_); }
    unsigned rx_queues() const;
    bool has_carrier() const { return (knobs_.flags() & IFF_RUNNING) != 0; }

private:
    uint16_t fit_type() const;
    void set_mtu();
    void make_room_for_tags();
    void raise();

    void change(const std::string& knob, int value);

    PortSettings settings_;
    bool inline_mode_;
    bool is_kept_down_ = false;
    // This holds for a replacement too, which is down and has no address in its first moments.
    bool is_the_hosts_ = false;
    Nanoseconds next_look_at_host_ = 0;
    InterfaceKnobs knobs_;
    int index_;
    uint16_t type_;
    uint32_t mtu_ = 0;
    int mtu_as_left_ = 0;  // so that a change by something else shows
};

}  // namespace idslb
