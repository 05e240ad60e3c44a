#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace idslb {

// Bad usage, config or input: exit status 2. Any other exception is status 1.
class InputError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

inline std::string error_text(int code = errno) {
    return std::generic_category().message(code < 0 ? -code : code);
}

[[noreturn]] inline void throw_errno(const std::string& what) {
    throw std::runtime_error(what + ": " + error_text());
}

}  // namespace idslb
