#pragma once

#include <net/if.h>

#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"

namespace idslb {

// The settings of a kernel interface, with notes in a folder by which any process can put them back.
// A knob is "mtu", "up", "promiscuous", "all-multicast", "noarp", "disable_ipv6", or the name of an ethtool
// feature.
class InterfaceKnobs {
public:
    static constexpr std::string_view notes_stem = "restore-";

    InterfaceKnobs(std::string device, const std::string& notes_folder);

    int read(const std::string& knob) const;
    bool write(const std::string& knob, int value) const;

    void note(const std::string& knob, int value) const;
    void restore() const;
    std::optional<int> last_noted(const std::string& knob) const;
    void forget(const std::string& knob) const;
    void forget_all() const;
    static void restore_all(const std::string& notes_folder, const std::vector<std::string>& but = {});

    bool call(unsigned long command, ifreq& request) const;
    bool ethtool(void* command) const;
    int flags() const;

private:
    std::vector<std::pair<std::string, int>> changes() const;  // the latest first
    std::string ipv6_switch() const { return "/proc/sys/net/ipv6/conf/" + device_ + "/disable_ipv6"; }
    std::optional<size_t> feature_index(const std::string& name) const;

    std::string device_;
    std::string notes_path_;
    Fd socket_;
};

}  // namespace idslb
