#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/pinned.hpp"

namespace idslb {

struct EalOptions {
    std::string file_prefix;
    std::vector<unsigned> control_cpus;
    std::vector<unsigned> thread_cpus;  // thread i becomes lcore i + 1
    std::vector<std::string> pci_devices;
    std::vector<std::string> extra_args;
};

// The DPDK runtime, as the primary process. At most one per process.
class Eal : Pinned {
public:
    explicit Eal(const EalOptions& options);
    ~Eal();

    // Ends heap growth, which a frozen secondary could stall. `reserve` bytes stay free in it.
    static void seal_memory(uint64_t reserve);

    // What DPDK logged as errors since the last call, as " (DPDK: ...)"; empty if nothing.
    static std::string take_errors();

private:
    std::string file_prefix_;
};

}  // namespace idslb
