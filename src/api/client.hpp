#pragma once

#include <stdexcept>
#include <string>

#include "base/fd.hpp"
#include "base/json_fwd.hpp"

namespace idslb {

struct NoAppliance : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Sends one request to the named appliance. Throws its error, if it answers with one.
// A timeout of 0 waits for as long as it takes.
Json ask_appliance(const std::string& name, const Json& request, unsigned timeout_seconds = 30);

// The same in two steps.
Fd send_request(const std::string& name, const Json& request, unsigned timeout_seconds, const Fd& file = {});
Json read_reply(const Fd& socket, unsigned timeout_seconds);

}  // namespace idslb
