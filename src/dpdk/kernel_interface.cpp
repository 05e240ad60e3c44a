#include "dpdk/kernel_interface.hpp"

#include <fmt/core.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <fstream>
#include <ranges>
#include <utility>

#include "balance/interface_mtu.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "dpdk/host_devices.hpp"

namespace idslb {
namespace {

constexpr uint32_t feature_blocks = 8;  // of 32 features; the kernel has two or three

// An ethtool command, with room for its trailing array.
template <typename Header>
struct Command {
    explicit Command(size_t trailing_bytes) : storage((sizeof(Header) + trailing_bytes + 7) / 8) {}
    Header* get() { return reinterpret_cast<Header*>(storage.data()); }
    Header* operator->() { return get(); }
    std::vector<uint64_t> storage;
};

int flag_of_knob(const std::string& knob) {
    return knob == "up" ? IFF_UP : knob == "noarp" ? IFF_NOARP : 0;
}

}  // namespace

bool carries_raw_ip(uint16_t type) {
    constexpr uint16_t gre_over_ipv6 = 823;  // the C library has no name for it
    constexpr auto types =
        std::to_array<uint16_t>({ARPHRD_NONE, ARPHRD_RAWIP, ARPHRD_PPP, ARPHRD_TUNNEL, ARPHRD_TUNNEL6,
                                 ARPHRD_SIT, ARPHRD_IPGRE, gre_over_ipv6, ARPHRD_INFINIBAND});
    return std::ranges::count(types, type) != 0;
}

KernelInterface::KernelInterface(PortSettings settings, bool inline_mode, const std::string& notes_folder)
    : settings_(std::move(settings)),
      inline_mode_(inline_mode),
      notes_path_(notes_folder + "/restore-" + settings_.device),
      socket_(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)),
      index_(static_cast<int>(if_nametoindex(settings_.device.c_str()))),
      type_(fit_type()) {
    restore();
    mtu_ = settings_.mtu ? *settings_.mtu : static_cast<uint32_t>(read("mtu"));
}

uint16_t KernelInterface::fit_type() const {
    ifreq request{};
    if (!call(SIOCGIFHWADDR, request)) {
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
    restore();
}

void KernelInterface::prepare() {
    // Merging loses the sizes and ids that the frames had on the wire.
    for (const char* feature : {"rx-gro", "rx-gro-hw", "rx-lro"}) change(feature, 0);
    // With this, what the host itself sends has lengths that only its NIC understands.
    change("tx-gso-partial", 0);
    set_mtu();
    raise();
}

// Many drivers reset their link at a change of MTU, so one that is right already stays.
void KernelInterface::set_mtu() {
    const bool has_room = inline_mode_ && std::cmp_equal(read("mtu"), with_room_for_tags(mtu_));
    if (!has_room) change("mtu", static_cast<int>(mtu_));
    make_room_for_tags();
}

void KernelInterface::make_room_for_tags() {
    mtu_as_left_ = read("mtu");
    const auto wanted = static_cast<int>(with_room_for_tags(mtu_));
    if (!inline_mode_ || mtu_as_left_ == wanted) return;
    note("mtu", mtu_as_left_);
    if (write("mtu", wanted)) {
        mtu_as_left_ = wanted;
        return;
    }
    log::warning(
        "cannot raise the MTU of {} to {}: {}. It cannot send full-size frames under 802.1ad, two tags or "
        "MPLS",
        settings_.device, wanted, error_text());
}

bool KernelInterface::follow_mtu() {
    const int found = read("mtu");
    const bool is_ours = std::cmp_equal(if_nametoindex(settings_.device.c_str()), index_);
    if (found == mtu_as_left_ || found == 0 || !is_ours) return false;
    forget("mtu");
    mtu_ = static_cast<uint32_t>(found);
    make_room_for_tags();
    return true;
}

// Once an interface is up, the host configures IPv6 on it, and answers ARP there for all its addresses.
void KernelInterface::raise() {
    if (read("up") != 0) return;
    if (!is_loopback() && !host_uses_interface(settings_.device)) {
        change("disable_ipv6", 1);
        change("noarp", 1);
    }
    change("up", 1);
}

void KernelInterface::keep_vlan_tags() {
    for (const char* feature : {"rx-vlan-hw-parse", "rx-vlan-stag-hw-parse"}) change(feature, 0);
}

unsigned KernelInterface::rx_queues() const {
    ethtool_channels channels{};
    channels.cmd = ETHTOOL_GCHANNELS;
    return ethtool(&channels) ? channels.rx_count + channels.combined_count : 1;
}

void KernelInterface::adopt_replacement() {
    ::unlink(notes_path_.c_str());  // they tell of the old one
    if (fit_type() != type_)
        refuse_port(settings_, "the new interface is of another kind. Restart the appliance");
    index_ = static_cast<int>(if_nametoindex(settings_.device.c_str()));
    // An inline interface must still match its peer.
    if (!inline_mode_ && !settings_.mtu) mtu_ = static_cast<uint32_t>(read("mtu"));
    prepare();
}

void KernelInterface::change(const std::string& knob, int value) {
    const int before = read(knob);
    if (before == value) return;
    note(knob, before);
    const bool written = write(knob, value);
    if (written && read(knob) == value) return;
    const auto problem = fmt::format("cannot set {} to {} on {}: {}", knob, value, settings_.device,
                                     written ? "the driver keeps it" : error_text());
    if (knob == "mtu" || knob == "up")
        refuse_port(settings_, problem + ". See its limits with: ip -details link");
    log::warning("{}. {}", problem,
                 knob == "disable_ipv6" || knob == "noarp"
                     ? "The host may send frames of its own there"
                     : "Frames may not be inspected as they were on the wire");
}

void KernelInterface::note(const std::string& knob, int value) const {
    std::ofstream(notes_path_, std::ios::app) << knob << ' ' << value << '\n';
}

void KernelInterface::forget(const std::string& knob) const {
    std::vector<std::string> lines = read_lines(notes_path_);
    std::erase_if(lines, [&knob](const std::string& line) { return line.starts_with(knob + ' '); });
    std::ofstream notes(notes_path_);
    for (const std::string& line : lines) notes << line << '\n';
}

// The last change is undone first, so an interface is down again before the host may speak on it.
void KernelInterface::restore() const {
    std::ifstream notes(notes_path_);
    std::vector<std::pair<std::string, int>> changes;
    for (std::pair<std::string, int> each; notes >> each.first >> each.second;) changes.push_back(each);
    for (const auto& [knob, value] : changes | std::views::reverse) write(knob, value);
    ::unlink(notes_path_.c_str());
}

int KernelInterface::read(const std::string& knob) const {
    if (const int flag = flag_of_knob(knob)) return (flags() & flag) != 0 ? 1 : 0;
    if (knob == "disable_ipv6") return read_line(ipv6_switch()) == "0" ? 0 : 1;  // a kernel may have no IPv6
    ifreq request{};
    if (knob == "mtu") return call(SIOCGIFMTU, request) ? request.ifr_mtu : 0;
    Command<ethtool_gfeatures> command(feature_blocks * sizeof(ethtool_get_features_block));
    command->cmd = ETHTOOL_GFEATURES;
    command->size = feature_blocks;
    const auto bit = feature_index(knob);
    return bit && ethtool(command.get())
               ? static_cast<int>((command->features[*bit / 32].active >> (*bit % 32)) & 1)
               : 0;
}

bool KernelInterface::write(const std::string& knob, int value) const {
    ifreq request{};
    if (knob == "disable_ipv6") return !(std::ofstream(ipv6_switch()) << value << std::flush).fail();
    if (const int flag = flag_of_knob(knob)) {
        request.ifr_flags = static_cast<short>(value != 0 ? flags() | flag : flags() & ~flag);
        return call(SIOCSIFFLAGS, request);
    }
    if (knob == "mtu") {
        request.ifr_mtu = value;
        return call(SIOCSIFMTU, request);
    }
    ethtool_gfeatures count{.cmd = ETHTOOL_GFEATURES, .size = 0};
    const auto bit = feature_index(knob);
    if (!bit || !ethtool(&count)) return false;
    Command<ethtool_sfeatures> command(count.size * sizeof(ethtool_set_features_block));
    command->cmd = ETHTOOL_SFEATURES;
    command->size = count.size;
    command->features[*bit / 32] = {.valid = 1U << (*bit % 32),
                                    .requested = static_cast<uint32_t>(value) << (*bit % 32)};
    return ethtool(command.get());
}

std::optional<size_t> KernelInterface::feature_index(const std::string& name) const {
    Command<ethtool_gstrings> command(size_t{feature_blocks} * 32 * ETH_GSTRING_LEN);
    command->cmd = ETHTOOL_GSTRINGS;
    command->string_set = ETH_SS_FEATURES;
    if (!ethtool(command.get())) return std::nullopt;
    for (size_t i = 0; i < command->len; ++i) {
        if (name == reinterpret_cast<const char*>(command->data + i * ETH_GSTRING_LEN)) return i;
    }
    return std::nullopt;
}

bool KernelInterface::call(unsigned long command, ifreq& request) const {
    settings_.device.copy(request.ifr_name, IFNAMSIZ - 1);
    return ioctl(socket_.get(), command, &request) >= 0;
}

bool KernelInterface::ethtool(void* command) const {
    ifreq request{};
    request.ifr_data = static_cast<char*>(command);
    return call(SIOCETHTOOL, request);
}

int KernelInterface::flags() const {
    ifreq request{};
    return call(SIOCGIFFLAGS, request) ? request.ifr_flags : 0;
}

}  // namespace idslb
