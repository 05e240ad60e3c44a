#pragma once

#include "balance/port_traits.hpp"
#include "base/json_fwd.hpp"
#include "cli/doctor/host.hpp"

namespace idslb {

// Reads the host and the config, and changes nothing.
class Doctor {
public:
    Doctor(const Settings& settings, Host host) : settings_(settings), host_(std::move(host)) {}

    // A list of findings, each with its remedy as a command.
    Json examine();

private:
    struct Finding {
        bool stops_start;
        std::string check;
        std::string problem;
        std::string remedy;
    };

    void warn(std::string check, std::string problem, std::string remedy) {
        findings_.push_back({false, std::move(check), std::move(problem), std::move(remedy)});
    }
    void fail(std::string check, std::string problem, std::string remedy) {
        findings_.push_back({true, std::move(check), std::move(problem), std::move(remedy)});
    }
    std::string edit(const std::string& path, const std::string& change) const;
    std::set<unsigned> pollers() const;
    bool has_failed(const std::string& check) const;
    void check_as_a_start_would();

    // doctor_ports.cpp
    void check_port(const PortSettings& port);
    void check_pcie(const Host::Nic& nic);
    void check_interface(const std::string& name);
    void check_kernel_port(const PortSettings& port);
    void check_ipv6(const std::string& interface);
    void check_binding(const Host::Nic& nic);
    PortTraits likely_traits(const PortSettings& port) const;
    void check_hugepages();
    void check_rings();

    // doctor_cards.cpp
    void check_card(const PortSettings& port, const Host::Nic& nic);
    void check_vmbus_device(const PortSettings& port);
    void check_vdev(const PortSettings& port);
    void check_whole_card(const Host::Nic& nic);
    void check_link_settings(const PortSettings& port, const Host::Nic& nic);

    // doctor_cpus.cpp
    bool has_cpus_to_spare() const;
    void check_placement();
    void check_isolation();
    void check_power();

    // doctor_suricata.cpp
    void check_suricata();

    const Settings& settings_;
    Host host_;
    Topology topology_ = host_.topology();
    std::set<int> port_nodes_;
    CorePlan plan_;
    std::vector<Finding> findings_;
};

// As one word of a shell command.
std::string quoted(const std::string& word);

}  // namespace idslb
