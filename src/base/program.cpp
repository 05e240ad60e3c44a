#include "base/program.hpp"

#include <cstdio>

#include "base/error.hpp"
#include "base/text.hpp"

namespace idslb {

int run_program(const char* name, const std::function<int()>& body) noexcept {
    try {
        return body();
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s: %s\n", name, printable(error.what()).c_str());
        return dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 1;
    }
}

}  // namespace idslb
