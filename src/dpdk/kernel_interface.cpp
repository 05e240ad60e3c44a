#include "dpdk/kernel_interface.hpp"

#include <fmt/core.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

#include <fstream>

#include "base/error.hpp"
#include "base/log.hpp"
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

}  // namespace

KernelInterface::KernelInterface(PortSettings settings, bool inline_mode, const std::string& notes_folder)
    : settings_(std::move(settings)),
      inline_mode_(inline_mode),
      notes_path_(notes_folder + "/restore-" + settings_.device),
      socket_(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)),
      index_(static_cast<int>(if_nametoindex(settings_.device.c_str()))) {
    ifreq request{};
    if (index_ == 0 || !call(SIOCGIFHWADDR, request)) {
        refuse_port(settings_,
                    fmt::format("there is no interface {}. List them with: ip link", settings_.device));
    }
    if (request.ifr_hwaddr.sa_family != ARPHRD_ETHER && request.ifr_hwaddr.sa_family != ARPHRD_LOOPBACK) {
        refuse_port(settings_, settings_.device + " is not an Ethernet interface. Choose one that is");
    }
    if (inline_mode) refuse_routable_address(settings_);
    restore();
}

KernelInterface::~KernelInterface() {
    restore();
}

void KernelInterface::prepare() {
    // Merging loses the sizes and ids that the frames had on the wire.
    for (const char* feature : {"rx-gro", "rx-gro-hw", "rx-lro"}) change(feature, 0);
    // With this, what the host itself sends has lengths that only its NIC understands.
    change("tx-gso-partial", 0);
    if (settings_.mtu) change("mtu", *settings_.mtu);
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

void KernelInterface::adopt_replacement(uint16_t mtu) {
    ::unlink(notes_path_.c_str());  // they tell of the old one
    if (inline_mode_) refuse_routable_address(settings_);
    index_ = static_cast<int>(if_nametoindex(settings_.device.c_str()));
    settings_.mtu = mtu;  // the buffers were sized for it
    prepare();
}

void KernelInterface::change(const std::string& knob, int value) {
    const int before = read(knob);
    if (before == value) return;
    std::ofstream(notes_path_, std::ios::app) << knob << ' ' << before << '\n';
    const bool written = write(knob, value);
    if (written && read(knob) == value) return;
    const auto problem = fmt::format("cannot set {} to {} on {}: {}", knob, value, settings_.device,
                                     written ? "the driver keeps it" : error_text());
    if (knob == "mtu" || knob == "up")
        refuse_port(settings_, problem + ". See its limits with: ip -details link");
    log::warning("{}. Frames may not be inspected as they were on the wire", problem);
}

void KernelInterface::restore() const {
    std::ifstream notes(notes_path_);
    std::string knob;
    for (int value = 0; notes >> knob >> value;) write(knob, value);
    ::unlink(notes_path_.c_str());
}

int KernelInterface::read(const std::string& knob) const {
    if (knob == "up") return (flags() & IFF_UP) != 0 ? 1 : 0;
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
    if (knob == "up") {
        request.ifr_flags = static_cast<short>(value != 0 ? flags() | IFF_UP : flags() & ~IFF_UP);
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
