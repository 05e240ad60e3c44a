// What the MTU of a kernel interface means for the appliance.
#pragma once

#include <cstdint>

namespace idslb {

inline constexpr uint32_t longest_usual_mtu = 16000;

// Past the usual MTUs, as on loopback, most frames are far shorter than the longest. So the ordinary buffers
// stay small, and long frames get buffers of their own.
constexpr uint16_t mtu_of_buffers(uint32_t mtu) {
    return static_cast<uint16_t>(mtu <= longest_usual_mtu ? mtu : 1500);
}

// Linux allows only one 802.1Q tag past the MTU, so an interface that sends needs room for other tags and for
// labels. A result is its own result, so the MTU does not grow when a run finds what an earlier one left.
constexpr uint32_t with_room_for_tags(uint32_t mtu) {
    constexpr uint32_t step = 64;
    constexpr uint32_t least_room = 32;
    if (mtu % step == 0 || mtu > longest_usual_mtu) return mtu;
    return (mtu + least_room + step - 1) / step * step;
}

// Whether two ports can be a pair.
constexpr bool mtus_match(uint32_t one, uint32_t other) {
    return one == other || with_room_for_tags(one) == other || one == with_room_for_tags(other);
}

}  // namespace idslb
