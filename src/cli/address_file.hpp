#pragma once

#include "base/arguments.hpp"
#include "base/fd.hpp"

namespace idslb {

// The list of `block --file` or `unblock --file`. It is read here, with the user's own rights, and the
// appliance gets only its addresses.
struct AddressFile {
    // Throws InputError with the line.
    explicit AddressFile(const Arguments& arguments);

    std::string name;
    size_t count = 0;
    Fd memory;               // as the control protocol has it
    bool has_ports = false;  // which were left out
};

}  // namespace idslb
