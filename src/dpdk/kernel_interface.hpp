#pragma once

#include <net/if.h>

#include <string>

#include "base/fd.hpp"
#include "base/pinned.hpp"
#include "config/settings.hpp"

namespace idslb {

// Prepares a kernel interface for capture, and puts it back as it was. What it changed is noted in
// `notes_folder`, so that the next run can put it back if this one is killed.
class KernelInterface : Pinned {
public:
    // Only looks. Throws InputError if the interface is missing or unfit.
    KernelInterface(PortSettings settings, bool inline_mode, const std::string& notes_folder);
    ~KernelInterface();

    void prepare();
    // XDP never sees a tag that the NIC has taken off.
    void keep_vlan_tags();
    // Takes over the interface that now has the name, as prepare() did the first. Throws if it is unfit.
    void adopt_replacement(uint16_t mtu);
    bool set_up(bool up) const { return write("up", up ? 1 : 0); }

    int index() const { return index_; }
    uint16_t mtu() const {
        return settings_.mtu.value_or(static_cast<uint16_t>(std::min(read("mtu"), 65000)));
    }
    unsigned rx_queues() const;
    bool has_carrier() const { return (flags() & IFF_RUNNING) != 0; }

private:
    // A knob is "mtu", "up", or the name of an ethtool feature.
    int read(const std::string& knob) const;
    bool write(const std::string& knob, int value) const;
    void change(const std::string& knob, int value);
    void restore() const;

    bool call(unsigned long command, ifreq& request) const;
    bool ethtool(void* command) const;
    int flags() const;
    std::optional<size_t> feature_index(const std::string& name) const;

    PortSettings settings_;
    bool inline_mode_;
    std::string notes_path_;
    Fd socket_;
    int index_;
};

}  // namespace idslb
