#include "daemon/drain.hpp"

#include "base/log.hpp"

namespace idslb {

Drain::Drain(EventLoop& loop, const Settings& settings, Datapath& datapath, const RuleManager& rules,
             LinkWatch& links)
    : loop_(loop),
      settings_(settings),
      datapath_(datapath),
      rules_(rules),
      links_(links),
      checking_(loop.every(50 * millisecond, [this] { check(); })) {
    if (rules_.is_to_drain() && settings_.is_inline()) lower_links();
}

void Drain::follow_order(Done done) {
    waiting_.push_back(std::move(done));
    check();
}

std::string Drain::problem() const {
    if (!links_.is_drained()) return "";
    return error_.empty() ? "the links are drained. Raise them with: idslbctl resume"
                          : "the links are to be drained, but " + error_ + ". Run: idslbctl resume";
}

void Drain::check() {
    if (emptying_) return;
    const bool is_wanted = rules_.is_to_drain() && settings_.is_inline();
    if (is_wanted == links_.is_drained()) return conclude();
    if (!is_wanted) {
        error_.clear();
        links_.resume();
        log::info("the drain has ended, and the links are being raised");
        return conclude();
    }
    // The neighbours go on sending meanwhile, so a worker that holds on to packets gets little time.
    constexpr Nanoseconds patience = 200 * millisecond;
    datapath_.pause_ports(true);
    emptying_ = loop_.every(millisecond, [this, deadline = monotonic_time() + patience] {
        if (datapath_.read().in_flight != 0 && monotonic_time() < deadline) return;
        lower_links();
        datapath_.pause_ports(false);
        emptying_.reset();
        check();
    });
}

void Drain::lower_links() {
    const std::vector<std::string> stuck = links_.drain();
    if (!stuck.empty())
        error_ = fmt::format("the driver cannot lower the link of port \"{}\"", stuck.front());
}

void Drain::conclude() {
    const std::string error = error_;
    for (const Done& done : std::exchange(waiting_, {})) done(error);
}

}  // namespace idslb
