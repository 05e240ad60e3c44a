#include "balance/placement.hpp"

#include <unistd.h>

#include "base/error.hpp"

namespace idslb {

uint64_t random_seed() {
    uint64_t seed = 0;
    if (getentropy(&seed, sizeof seed) != 0) throw_errno("cannot get a random seed");
    return seed >> 1;  // fits a TOML integer
}

}  // namespace idslb
