#pragma once

#include <cstdint>
#include <ctime>

namespace idslb {

using Nanoseconds = uint64_t;

inline constexpr Nanoseconds microsecond = 1000;
inline constexpr Nanoseconds millisecond = 1000 * microsecond;
inline constexpr Nanoseconds second = 1000 * millisecond;

inline Nanoseconds read_clock(clockid_t clock) {
    timespec now{};
    clock_gettime(clock, &now);
    return static_cast<Nanoseconds>(now.tv_sec) * second + static_cast<Nanoseconds>(now.tv_nsec);
}

inline Nanoseconds monotonic_time() {
    return read_clock(CLOCK_MONOTONIC);
}

inline void sleep_for(Nanoseconds length) {
    const timespec pause{static_cast<time_t>(length / second), static_cast<long>(length % second)};
    nanosleep(&pause, nullptr);
}

}  // namespace idslb
