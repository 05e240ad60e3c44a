#include "datapath/workers/watchdog.hpp"

namespace idslb {

void Watchdog::check_slots() {
    const Nanoseconds now = context_.now;
    const Nanoseconds timeout = context_.settings->freeze_timeout;
    // If this thread was held up, the whole machine may have been. Checks are a millisecond apart, and a
    // thread with nothing to do sleeps for another, so a gap of that size is no sign of it.
    constexpr Nanoseconds usual_gap = 4 * millisecond;
    const bool paused = now - std::exchange(last_check_, now) > std::max(timeout / 2, usual_gap);
    for (const uint8_t slot : dispatcher_.awaited()) {
        Channel& channel = dispatcher_.channels()[slot];
        if (std::exchange(channel.answered_lately, false))
            shared_.last_heard(slot).store(now, std::memory_order_relaxed);
        if (paused) channel.last_progress = now;
        if (channel.state() == Channel::State::cut_off) continue;

        // A worker takes its RX cores in turn, so a verdict for any of them shows that it runs.
        const Nanoseconds heard =
            std::max(channel.last_progress, shared_.last_heard(slot).load(std::memory_order_relaxed));
        if (channel.generation() != 0 && shared_.has_died(slot)) {
            verdict_handler_.give_up(channel, Channel::State::leaving);
        } else if (timeout != 0 && now > heard + timeout && channel.state() != Channel::State::frozen) {
            context_.counters.events[static_cast<size_t>(Event::freezes)] += channel.is_open() ? 1 : 0;
            verdict_handler_.give_up(channel,
                                     channel.is_open() ? Channel::State::frozen : Channel::State::leaving);
            channel.last_progress = now;
        }
    }
}

}  // namespace idslb
