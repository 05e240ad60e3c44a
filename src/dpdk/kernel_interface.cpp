#include "dpdk/kernel_interface.hpp"

#include <fmt/core.h>
#include <linux/ethtool.h>
#include <sys/ioctl.h>

#include <utility>

#include "balance/interface_mtu.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "dpdk/host_devices.hpp"

namespace idslb {

bool carries_raw_ip(uint16_t type) {
    constexpr uint16_t gre_over_ipv6 = 823;  // the C library has no name for it
    constexpr auto types =
        std::to_array<uint16_t>({ARPHRD_NONE, ARPHRD_RAWIP, ARPHRD_PPP, ARPHRD_TUNNEL, ARPHRD_TUNNEL6,
                                 ARPHRD_SIT, ARPHRD_IPGRE, gre_over_ipv6, ARPHRD_INFINIBAND});
    return std::ranges::count(types, type) != 0;
}

bool is_raw_ip_interface(const std::string& name) {
    ifreq request{};
    return InterfaceKnobs(name, "").call(SIOCGIFHWADDR, request) &&
           carries_raw_ip(request.ifr_hwaddr.sa_family);
}

KernelInterface::KernelInterface(PortSettings settings, bool inline_mode, const std::string& notes_folder)
    : settings_(std::move(settings)),
      inline_mode_(inline_mode),
      knobs_(settings_.device, notes_folder),
      index_(static_cast<int>(if_nametoindex(settings_.device.c_str()))),
      type_(fit_type()) {
    if (!settings_.stays_up) knobs_.restore();
    is_the_hosts_ = host_uses_interface(settings_.device);
    mtu_ = settings_.mtu ? *settings_.mtu : static_cast<uint32_t>(knobs_.read("mtu"));
    if (settings_.mtu || !settings_.stays_up) return;
    // The room for tags is still there.
    const auto before = static_cast<uint32_t>(knobs_.last_noted("mtu").value_or(0));
    if (with_room_for_tags(before) == mtu_) mtu_ = before;
}

uint16_t KernelInterface::fit_type() const {
    ifreq request{};
    if (!knobs_.call(SIOCGIFHWADDR, request)) {
        refuse_port(settings_,
                    fmt::format("there is no interface {}. List them with: ip link", settings_.device));
    }
    const uint16_t type = request.ifr_hwaddr.sa_family;
    if (type != ARPHRD_ETHER && type != ARPHRD_LOOPBACK && !carries_raw_ip(type))
        refuse_port(settings_,
                    settings_.device + " carries neither Ethernet nor IP. Choose an interface that does");
    if (inline_mode_ && type != ARPHRD_ETHER) {
        refuse_port(settings_, settings_.device +
                                   " is not an Ethernet interface, so it can only be listened to. "
                                   "Choose one that is, or make it a port in mode \"ids\"");
    }
    if (inline_mode_) refuse_routable_address(settings_);
    return type;
}

KernelInterface::~KernelInterface() {
    if (!settings_.stays_up) knobs_.restore();
}

void KernelInterface::prepare(bool raises) {
    // Merging loses the sizes and ids that the frames had on the wire.
    for (const char* feature : {"rx-gro", "rx-gro-hw", "rx-lro"}) change(feature, 0);
    // With this, what the host itself sends has lengths that only its NIC understands.
    change("tx-gso-partial", 0);
    set_mtu();
    // A socket's own promiscuous mode ends with it.
    if (settings_.stays_up) {
        change("promiscuous", settings_.promiscuous ? 1 : 0);
        change("all-multicast", settings_.multicast ? 1 : 0);
    }
    if (raises) raise();
}

// Many drivers reset their link at a change of MTU, so one that is right already stays.
void KernelInterface::set_mtu() {
    const bool has_room = inline_mode_ && std::cmp_equal(knobs_.read("mtu"), with_room_for_tags(mtu_));
    if (!has_room) change("mtu", static_cast<int>(mtu_));
    make_room_for_tags();
}

void KernelInterface::make_room_for_tags() {
    mtu_as_left_ = knobs_.read("mtu");
    const auto wanted = static_cast<int>(with_room_for_tags(mtu_));
    if (!inline_mode_ || mtu_as_left_ == wanted) return;
    knobs_.note("mtu", mtu_as_left_);
    if (knobs_.write("mtu", wanted)) {
        mtu_as_left_ = wanted;
        return;
    }
    log::warning(
        "cannot raise the MTU of {} to {}: {}. It cannot send full-size frames under 802.1ad, two tags or "
        "MPLS",
        settings_.device, wanted, error_text());
}

bool KernelInterface::follow_mtu() {
    const int found = knobs_.read("mtu");
    const bool is_ours = std::cmp_equal(if_nametoindex(settings_.device.c_str()), index_);
    if (found == mtu_as_left_ || found == 0 || !is_ours) return false;
    knobs_.forget("mtu");
    mtu_ = static_cast<uint32_t>(found);
    make_room_for_tags();
    return true;
}

// Once an interface is up, the host configures IPv6 on it, and answers ARP there for all its addresses.
void KernelInterface::raise() {
    if (knobs_.read("up") != 0) return;
    is_the_hosts_ = is_the_hosts_ || is_loopback() || host_uses_interface(settings_.device);
    if (!is_the_hosts_) {
        change("disable_ipv6", 1);
        change("noarp", 1);
    }
    if (!is_kept_down_) change("up", 1);
}

bool KernelInterface::give_way_to_host() {
    const Nanoseconds now = monotonic_time();
    if (inline_mode_ || is_the_hosts_ || now < next_look_at_host_) return false;
    next_look_at_host_ = now + 500 * millisecond;
    is_the_hosts_ = host_uses_interface(settings_.device);
    if (!is_the_hosts_) return false;
    bool was_silenced = false;
    for (const char* knob : {"disable_ipv6", "noarp"}) {
        const auto before = knobs_.last_noted(knob);
        if (!before) continue;
        knobs_.write(knob, *before);
        knobs_.forget(knob);
        was_silenced = true;
    }
    return was_silenced;
}

void KernelInterface::keep_vlan_tags() {
    for (const char* feature : {"rx-vlan-hw-parse", "rx-vlan-stag-hw-parse"}) change(feature, 0);
}

unsigned KernelInterface::rx_queues() const {
    ethtool_channels channels{};
    channels.cmd = ETHTOOL_GCHANNELS;
    return knobs_.ethtool(&channels) ? channels.rx_count + channels.combined_count : 1;
}

void KernelInterface::adopt_replacement() {
    knobs_.forget_all();  // the notes tell of the old one
    if (fit_type() != type_)
        refuse_port(settings_, "the new interface is of another kind. Restart the appliance");
    index_ = static_cast<int>(if_nametoindex(settings_.device.c_str()));
    // An inline interface must still match its peer.
    if (!inline_mode_ && !settings_.mtu) mtu_ = static_cast<uint32_t>(knobs_.read("mtu"));
    prepare();
}

void KernelInterface::change(const std::string& knob, int value) {
    const int before = knobs_.read(knob);
    if (before == value) return;
    knobs_.note(knob, before);
    const bool written = knobs_.write(knob, value);
    if (written && knobs_.read(knob) == value) return;
    const auto problem = fmt::format("cannot set {} to {} on {}: {}", knob, value, settings_.device,
                                     written ? "the driver keeps it" : error_text());
    if (knob == "mtu" || knob == "up")
        refuse_port(settings_, problem + ". See its limits with: ip -details link");
    log::warning("{}. {}", problem,
                 knob == "disable_ipv6" || knob == "noarp"
                     ? "The host may send frames of its own there"
                     : "Frames may not be inspected as they were on the wire");
}

}  // namespace idslb
