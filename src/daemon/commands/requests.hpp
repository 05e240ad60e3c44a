#pragma once

#include "daemon/commands/command_table.hpp"
#include "rules/filter.hpp"

namespace idslb {

using Reply = ControlServer::Reply;

// These read a part of a request, and throw InputError if it is bad.
std::string operand_of(const Json& request);
std::optional<Nanoseconds> duration_of(const Json& request, const std::string& option);
size_t limit_of(const Json& request);

// Compiles the operand on another thread, because libpcap takes seconds over a filter of hundreds of hosts.
// A failure goes to `reply`, and so does whatever `go_on` throws.
void with_filter(Background& background, const Json& request, const Reply& reply,
                 std::function<void(const std::optional<Filter>&)> go_on);

}  // namespace idslb
