#include "wire/interface_knobs.hpp"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/text.hpp"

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

// 0 for a knob that is no flag.
int flag_of(const std::string& knob) {
    if (knob == "up") return IFF_UP;
    if (knob == "noarp") return IFF_NOARP;
    if (knob == "promiscuous") return IFF_PROMISC;
    return knob == "all-multicast" ? IFF_ALLMULTI : 0;
}

}  // namespace

InterfaceKnobs::InterfaceKnobs(std::string device, const std::string& notes_folder)
    : device_(std::move(device)),
      notes_path_(notes_folder + "/" + std::string(notes_stem) + device_),
      socket_(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {}

void InterfaceKnobs::restore_all(const std::string& notes_folder, const std::vector<std::string>& but) {
    namespace fs = std::filesystem;
    std::error_code absent;
    for (const fs::path& notes : std::vector<fs::path>(fs::directory_iterator(notes_folder, absent), {})) {
        const std::string file = notes.filename();
        if (!file.starts_with(notes_stem)) continue;
        const std::string device = file.substr(notes_stem.size());
        if (std::ranges::count(but, device) == 0) InterfaceKnobs(device, notes_folder).restore();
    }
}

void InterfaceKnobs::note(const std::string& knob, int value) const {
    std::ofstream(notes_path_, std::ios::app) << knob << ' ' << value << '\n';
}

std::vector<std::pair<std::string, int>> InterfaceKnobs::changes() const {
    std::ifstream notes(notes_path_);
    std::vector<std::pair<std::string, int>> noted;
    for (std::pair<std::string, int> each; notes >> each.first >> each.second;) noted.push_back(each);
    std::ranges::reverse(noted);
    return noted;
}

std::optional<int> InterfaceKnobs::last_noted(const std::string& knob) const {
    for (const auto& [noted, value] : changes()) {
        if (noted == knob) return value;
    }
    return std::nullopt;
}

void InterfaceKnobs::forget(const std::string& knob) const {
    std::vector<std::string> lines = read_lines(notes_path_);
    std::erase_if(lines, [&knob](const std::string& line) { return line.starts_with(knob + ' '); });
    std::ofstream notes(notes_path_);
    for (const std::string& line : lines) notes << line << '\n';
}

void InterfaceKnobs::forget_all() const {
    ::unlink(notes_path_.c_str());
}

// The last change is undone first, so an interface is down again before the host may speak on it.
void InterfaceKnobs::restore() const {
    for (const auto& [knob, value] : changes()) write(knob, value);
    forget_all();
}

int InterfaceKnobs::read(const std::string& knob) const {
    if (const int flag = flag_of(knob)) return (flags() & flag) != 0 ? 1 : 0;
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

bool InterfaceKnobs::write(const std::string& knob, int value) const {
    ifreq request{};
    if (knob == "disable_ipv6") return !(std::ofstream(ipv6_switch()) << value << std::flush).fail();
    if (const int flag = flag_of(knob)) {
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

std::optional<size_t> InterfaceKnobs::feature_index(const std::string& name) const {
    Command<ethtool_gstrings> command(size_t{feature_blocks} * 32 * ETH_GSTRING_LEN);
    command->cmd = ETHTOOL_GSTRINGS;
    command->string_set = ETH_SS_FEATURES;
    if (!ethtool(command.get())) return std::nullopt;
    for (size_t i = 0; i < command->len; ++i) {
        if (name == reinterpret_cast<const char*>(command->data + i * ETH_GSTRING_LEN)) return i;
    }
    return std::nullopt;
}

bool InterfaceKnobs::call(unsigned long command, ifreq& request) const {
    device_.copy(request.ifr_name, IFNAMSIZ - 1);
    return ioctl(socket_.get(), command, &request) >= 0;
}

bool InterfaceKnobs::ethtool(void* command) const {
    ifreq request{};
    request.ifr_data = static_cast<char*>(command);
    return call(SIOCETHTOOL, request);
}

int InterfaceKnobs::flags() const {
    ifreq request{};
    return call(SIOCGIFFLAGS, request) ? request.ifr_flags : 0;
}

}  // namespace idslb
