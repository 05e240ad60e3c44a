#include "daemon/commands/flow_rates.hpp"

namespace idslb {
namespace {

// A second viewer's scan, just after the first's, must not shorten the time that a rate is taken over.
constexpr uint32_t shortest_ms = 500;

}  // namespace

void FlowRates::start_scan() {
    if (!forgetting_) {
        began_ = monotonic_time();
        this_scan_ = last_scan_ = 0;
    }
    time_ = now();
    if (this_scan_ == 0 || time_ - this_scan_ >= shortest_ms) last_scan_ = std::exchange(this_scan_, time_);
    forgetting_ = loop_.every(20 * second, [this] {
        samples_ = {};
        forgetting_.reset();
    });
}

uint64_t FlowRates::bits_per_second(const ScannedFlow& scanned, uint64_t bytes) {
    if (until_clock_read_++ % 256 == 0) time_ = now();
    if (samples_.size() <= scanned.core) samples_.resize(scanned.core + 1);
    std::deque<Sample>& samples = samples_[scanned.core];
    if (samples.size() <= scanned.id) samples.resize(size_t{scanned.id} + 1);
    Sample& sample = samples[scanned.id];
    const FlowKey& key = scanned.flow.key;
    const auto hash =
        static_cast<uint32_t>(((key.addresses * 31 + key.service) * 31 + key.context) % 0xfffffffb);
    const bool is_known = sample.milliseconds != 0 && sample.flow_hash == hash && sample.bytes <= bytes;
    const Sample before = is_known ? sample : Sample{0, hash, last_scan_};
    const uint32_t elapsed = time_ - std::min(before.milliseconds, time_);
    if (!is_known || elapsed >= shortest_ms) sample = {bytes, hash, time_};
    return before.milliseconds == 0 || elapsed == 0 ? 0 : (bytes - before.bytes) * 8000 / elapsed;
}

}  // namespace idslb
