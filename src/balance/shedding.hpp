#pragma once

#include <algorithm>
#include <cstdint>

namespace idslb {

// How a worker's budget of packets in flight is shared out when it runs short.
struct Shedding {
    // Each RX core dispatches from a share of its own. With less than 256, a few bursts would start the
    // shedding, and max_fragments() would not hold the largest datagram.
    static constexpr uint32_t quota_of_core(uint32_t budget, uint32_t cores) {
        return std::max(budget / cores, std::min(budget, 256U));
    }

    static constexpr uint32_t begins_at(uint32_t quota) { return quota / 2; }
    static constexpr uint32_t ends_at(uint32_t quota) { return quota / 8; }

    // A flow with more bytes than this loses its packet. The limit starts at 16 MiB and halves with each
    // further 64th of the budget, so the heaviest go first. It stops at 2 KiB, which keeps the last
    // quarter of the budget for handshakes and requests.
    static constexpr uint64_t max_flow(uint32_t in_flight, uint32_t quota) {
        if (in_flight < begins_at(quota)) return UINT64_MAX;
        return (uint64_t{16} << 20) >>
               std::min<uint64_t>(uint64_t{in_flight - begins_at(quota)} * 64 / quota, 13);
    }

    // Well short of begins_at(), or a flood of fragments alone would have other traffic shed.
    static constexpr uint32_t max_fragments(uint32_t quota) { return quota / 4; }

    // Each step of a handshake has more room than the one before, or a flood would cut off every one.
    enum class Opening : uint8_t { first_try, next_try, answer };
    static constexpr uint32_t max_openings(uint32_t quota, Opening step) {
        if (step == Opening::answer) return quota / 4;
        return step == Opening::next_try ? quota * 7 / 32 : quota * 3 / 16;
    }
};

}  // namespace idslb
