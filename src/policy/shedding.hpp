#pragma once

#include <algorithm>
#include <cstdint>

namespace idslb {

// How a worker's budget of loans is shared out when it runs short.
struct Shedding {
    static constexpr uint32_t begins_at(uint32_t quota) { return quota / 2; }
    static constexpr uint32_t ends_at(uint32_t quota) { return quota / 8; }

    // A flow with more bytes than this loses its packet. The limit starts at 16 MiB and halves with each
    // further 64th of the budget, so the heaviest go first. It stops at 2 KiB, which keeps the last
    // quarter of the budget for handshakes and requests.
    static constexpr uint64_t longest_flow(uint32_t loans, uint32_t quota) {
        if (loans < begins_at(quota)) return UINT64_MAX;
        return (uint64_t{16} << 20) >>
               std::min<uint64_t>(uint64_t{loans - begins_at(quota)} * 64 / quota, 13);
    }

    // Well short of begins_at(), or a flood of fragments alone would have other traffic shed.
    static constexpr uint32_t most_fragments(uint32_t quota) { return quota / 4; }

    // Answers and second tries get more room than first ones, or a flood would cut off every handshake.
    static constexpr uint32_t most_openings(uint32_t quota, bool is_first) {
        return is_first ? quota * 3 / 16 : quota / 4;
    }
};

}  // namespace idslb
