#pragma once

#include "dpdk/ethdev_port.hpp"
#include "dpdk/kernel_interface.hpp"

namespace idslb {

// The kernel interface behind a port of DPDK's AF_XDP driver, if it is one.
std::optional<std::string> xdp_interface_of(const PortSettings& port);

// Opens such a port, with its interface prepared as for packet sockets. Throws as EthdevPort does.
std::unique_ptr<Port> open_xdp_port(PortSettings settings, const PortSettings& interface,
                                    const std::string& notes_folder);
// Changes nothing. Throws InputError if the interface is missing or unfit.
std::unique_ptr<KernelInterface> look_at_xdp_interface(const PortSettings& interface,
                                                       const std::string& notes_folder);

}  // namespace idslb
