#pragma once

#include <cstdint>

namespace idslb {

// How a worker's budget of loans is shared out when it runs short.
struct Shedding {
    static constexpr uint32_t begins_at(uint32_t quota) { return quota - quota / 4; }
    static constexpr uint32_t ends_at(uint32_t quota) { return quota / 8; }

    // A flow with more bytes than this loses its packet. The limit starts at 16 MiB and halves with
    // each further 64th of the budget, so the heaviest flows go first and the first bytes last.
    static constexpr uint64_t longest_flow(uint32_t loans, uint32_t quota) {
        if (loans < begins_at(quota)) return UINT64_MAX;
        return (uint64_t{16} << 20) >> (uint64_t{loans - begins_at(quota)} * 64 / quota);
    }

    // Answers get more room than new openings, or a flood would cut off every handshake half way.
    static constexpr uint32_t most_openings(uint32_t quota, bool is_answer) {
        return is_answer ? quota / 4 : quota * 3 / 16;
    }
};

}  // namespace idslb
