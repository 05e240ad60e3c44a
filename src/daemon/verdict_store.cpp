#include "daemon/verdict_store.hpp"

#include <unistd.h>

#include <filesystem>
#include <utility>

#include "base/log.hpp"

namespace idslb {
namespace {

VerdictBook open_verdict_book(const Settings& settings, const StoredVerdicts& found, uint64_t secret) {
    return {
        std::make_shared<EarlierVerdicts>(found.verdicts, settings.flows.timeouts, monotonic_time(), secret),
        secret};
}

}  // namespace

VerdictStore::VerdictStore(EventLoop& loop, const Settings& settings, Datapath& datapath,
                           Publisher& publisher, const StoredVerdicts& found)
    : settings_(settings),
      publisher_(publisher),
      feeds_(datapath.verdict_feeds()),
      book_(open_verdict_book(settings, found, publisher.sources().table_secret)),
      path_(settings.verdict_file()),
      lines_(found.lines),
      stored_(found.verdicts.size()),
      can_append_(found.can_append),
      is_due_(!found.damage.empty()),
      disk_(loop) {
    if (feeds_.empty()) return;
    publisher_.set_earlier_verdicts(book_.earlier());
    if (book_.size() != 0 && settings.mode == Mode::ips)
        log::info("{} flows that were blocked or had a drop keep their verdicts", book_.size());
    collecting_ = loop.every(5 * millisecond, [this] { collect(); });
    ticking_ = loop.every(second, [this] { tick(); });
}

void VerdictStore::follow(const RuleSet& rules) {
    book_.follow(rules);
    collect();
}

size_t VerdictStore::release(const Filter& filter) {
    collect();
    return book_.release(filter);
}

size_t VerdictStore::allow(const Allowance& allowance) {
    collect();
    return book_.allow(allowance);
}

void VerdictStore::when_settled(std::function<void()> done) {
    collect();
    if (!is_writing_) return done();
    (is_due_ ? waiting_ : being_served_).push_back(std::move(done));
}

uint64_t VerdictStore::left_out() const {
    uint64_t count = book_.left_out();
    for (const VerdictFeed* feed : feeds_) count += feed->left_out();
    return count;
}

std::string VerdictStore::problem() const {
    if (!error_.empty()) return "a restart would forget the latest blocked flows: " + error_;
    const bool lacks_some = std::ranges::any_of(feeds_, &VerdictFeed::unstored);
    if (!lacks_some && monotonic_time() >= is_full_until_) return "";
    return fmt::format("a restart would forget the latest blocked flows: {} are stored, and there is no room",
                       book_.size());
}

void VerdictStore::collect() {
    std::vector<VerdictFeed::Item> items;
    for (VerdictFeed* feed : feeds_) feed->take(items);
    for (const VerdictFeed::Item& item : items) book_.take(item);
    pass_on_changes();
}

void VerdictStore::pass_on_changes() {
    const VerdictBook::Changes changes = book_.take_changes();
    if (!changes.verdicts.empty()) {
        is_due_ = true;
        // While the disk stalls, the changes must not pile up without end.
        if (unwritten_.size() > max_stored_verdicts) can_append_ = false;
        if (can_append_)
            unwritten_.insert(unwritten_.end(), changes.verdicts.begin(), changes.verdicts.end());
        if (error_.empty()) write();
    }
    if (on_stops && !changes.stops.empty()) on_stops(changes.stops);
}

void VerdictStore::tick() {
    constexpr Nanoseconds time_shown = 5 * second;
    const Nanoseconds now = monotonic_time();
    const uint64_t count = left_out();
    if (std::exchange(left_out_before_, count) != count) is_full_until_ = now + time_shown;

    // Outside ips their flows go on, and a later change of mode must not end them.
    book_.expire(settings_.mode == Mode::ips ? now : UINT64_MAX);
    if (book_.earlier() != publisher_.sources().earlier_verdicts) publisher_.set_earlier_verdicts(nullptr);
    if (lines_ != 0 && path_ != settings_.verdict_file()) is_due_ = true;
    collect();
    write();
}

void VerdictStore::write() {
    if (is_writing_ || !is_due_) return;
    const std::string path = settings_.verdict_file();
    // Ended verdicts are weeded out once they are most of the file.
    const bool is_mostly_ended = lines_ + unwritten_.size() > 2 * book_.size() + 1000;
    const bool whole = !can_append_ || is_mostly_ended || path != path_;
    std::vector<StoredVerdict> verdicts = std::exchange(unwritten_, {});
    if (whole) verdicts = book_.verdicts();
    lines_ = (whole ? 1 : lines_) + verdicts.size();
    being_served_.splice(being_served_.end(), waiting_);
    is_due_ = false;
    is_writing_ = can_append_ = true;
    disk_.run(
        [verdicts = std::move(verdicts), whole, path, earlier = path_] {
            whole ? replace_verdict_file(path, verdicts) : append_to_verdict_file(path, verdicts);
            std::error_code absent;  // two paths may name one file
            if (earlier != path && !std::filesystem::equivalent(earlier, path, absent))
                unlink(earlier.c_str());
        },
        [this, whole, path, count = book_.size()] {
            path_ = path;
            stored_ = count;
            conclude("", whole);
        },
        [this, whole](const std::exception& error) { conclude(error.what(), whole); });
}

void VerdictStore::conclude(const std::string& error, bool was_whole) {
    is_writing_ = false;
    if (!error.empty()) {
        can_append_ = false;
        is_due_ = true;
        if (!was_whole) return write();
        being_served_.splice(being_served_.end(), waiting_);
    }
    error_ = error;
    for (const auto& done : std::exchange(being_served_, {})) done();
    if (error.empty()) write();
}

}  // namespace idslb
