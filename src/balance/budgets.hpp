#pragma once

#include <cstdint>

namespace idslb {

inline constexpr unsigned burst_size = 64;

// The most packets that each holder may keep. MemoryPlan adds them up.
namespace budget {
inline constexpr uint32_t core_ring = 4096;  // from one packet thread to another
inline constexpr uint32_t own_ring = 256;    // the same, for resets and ICMP errors
inline constexpr uint32_t tx_backlog = 1024;
inline constexpr uint32_t held_for_order = 256;
inline constexpr uint32_t held_for_withdrawal = 256;
inline constexpr uint32_t live_capture = 1024;
inline constexpr uint32_t copier = 8192;  // the recorder's, or a mirror's
inline constexpr uint32_t copier_in_hand = 512;
inline constexpr uint32_t spare_for_copiers = 2 * (2048 + copier_in_hand);  // for those that a reload adds
}  // namespace budget

}  // namespace idslb
