#pragma once

#include <map>
#include <set>

#include "balance/core_plan.hpp"
#include "balance/drivers.hpp"

namespace idslb {

// What /sys and /proc say, here or under another root. It only reads.
class Host {
public:
    struct Nic {
        std::string pci;        // empty for a virtual interface
        std::string interface;  // empty if the kernel does not drive it
        std::string driver;
        int node = 0;
        uint64_t megabits = 0;  // 0 if unknown
    };

    explicit Host(std::string root) : root_(std::move(root)) {}

    std::string text(const std::string& path) const;  // the first line
    uint64_t number(const std::string& path) const;   // that it starts with, or 0
    std::set<unsigned> cpus(const std::string& path) const;
    std::vector<std::string> names_in(const std::string& folder) const;
    std::vector<std::string> lines(const std::string& path) const;
    bool has(const std::string& path) const;
    std::string link_name(const std::string& path) const;  // the last part of its target

    bool is_this_one() const { return root_.empty(); }
    bool is_virtual() const;
    // Whether it has a route or an IPv6 address that is not link-local, or lies under another interface.
    bool uses_interface(const std::string& name) const;

    std::vector<Nic> nics() const;
    std::optional<Nic> nic_of(const PortSettings& port) const;
    const DriverFacts& facts_of(const Nic& nic) const {
        return facts_of_pci_device(root_ + "/sys/bus/pci/devices/" + nic.pci);
    }
    Topology topology() const;

private:
    std::string root_;
};

}  // namespace idslb
