#pragma once

#include <string>

#include "idslb/abi.h"

// The control socket: a client sends one line of JSON, {"command": NAME, ...}, and reads one
// document until the appliance closes. A failure is {"error": TEXT, "bad_input": BOOL}.
// A request with a "file" brings a memfd along, as SCM_RIGHTS, with an address or a prefix on each line.
namespace idslb {

inline constexpr size_t max_request_bytes = size_t{64} * 1024;
inline constexpr size_t max_batch_bytes = size_t{64} << 20;

inline std::string runtime_path(const std::string& name) {
    return IDSLB_RUNTIME_ROOT "/" + name;
}

inline std::string control_socket_path(const std::string& name) {
    return runtime_path(name) + "/control.sock";
}

// For control.read_group. It speaks the same protocol, and takes only the commands in read_only.hpp.
inline std::string read_socket_path(const std::string& name) {
    return runtime_path(name) + "/read.sock";
}

}  // namespace idslb
