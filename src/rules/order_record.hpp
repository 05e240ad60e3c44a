// An order as the JSON of the order file's lines; see order_file.hpp.
#pragma once

#include "rules/order.hpp"

namespace idslb {

// A large batch takes several, so that no line is too long and damage costs little.
std::vector<Json> records_of(const Order& order);
// None if the record makes no sense.
std::optional<Order> order_of(const Json& record);

}  // namespace idslb
