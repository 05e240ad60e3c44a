#pragma once

#include <list>

#include "base/background.hpp"
#include "daemon/publisher.hpp"
#include "flow/stored/verdict_book.hpp"
#include "flow/stored/verdict_file.hpp"

namespace idslb {

// Takes the verdicts from the cores' feeds every few milliseconds, and keeps the verdict file in step with
// them. The disk is left to another thread, and is tried again until it works.
class VerdictStore : Pinned {
public:
    // Gives the cores what was `found`.
    VerdictStore(EventLoop& loop, const Settings& settings, Datapath& datapath, Publisher& publisher,
                 const StoredVerdicts& found);

    // The flows whose packets must be dropped while no appliance runs, and each batch of changes to those,
    // in order. Neither heeds the mode or `enforce off`.
    std::vector<FlowName> stopped() const { return book_.stopped(); }
    std::function<void(std::span<const VerdictBook::Stop>)> on_stops;

    // For the rule manager; see VerdictBook.
    void follow(const RuleSet& rules);
    size_t release(const Filter& filter);
    size_t allow(const Allowance& allowance);

    // Calls back once all verdicts so far are in the file, or have failed to get there.
    void when_settled(std::function<void()> done);

    size_t stored() const { return stored_; }  // in the file
    uint64_t left_out() const;
    // Why a restart would lose verdicts. Empty if it would not.
    std::string problem() const;

private:
    void collect();
    void pass_on_changes();
    void tick();
    void write();
    void conclude(const std::string& error, bool was_whole);

    const Settings& settings_;
    Publisher& publisher_;
    std::vector<VerdictFeed*> feeds_;
    VerdictBook book_;
    std::vector<StoredVerdict> unwritten_;
    std::list<std::function<void()>> being_served_;  // by the write that is under way
    std::list<std::function<void()>> waiting_;       // for the next
    std::string path_;                               // of the last write that worked
    std::string error_;
    size_t lines_;  // in the file
    size_t stored_;
    uint64_t left_out_before_ = 0;
    Nanoseconds is_full_until_ = 0;
    bool can_append_;
    bool is_due_;
    bool is_writing_ = false;
    Background disk_;
    EventLoop::Subscription collecting_;
    EventLoop::Subscription ticking_;
};

}  // namespace idslb
