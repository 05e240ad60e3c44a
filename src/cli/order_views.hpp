// The results of the commands that give, end and list orders, for people.
#pragma once

#include "base/json_fwd.hpp"

namespace idslb {

void print_order(const Json& result);
void print_allowance(const Json& result);
void print_ending(const Json& result);
void print_unblocking(const Json& result);
void print_enforcement(const Json& result);
void print_drain(const Json& result);
void print_orders(const Json& listing);

}  // namespace idslb
