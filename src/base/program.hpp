#pragma once

#include <functional>

namespace idslb {

// Runs a program's body, and turns an exception into one line and the exit status for it.
int run_program(const char* name, const std::function<int()>& body) noexcept;

}  // namespace idslb
