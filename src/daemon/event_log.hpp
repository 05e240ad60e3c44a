#pragma once

#include <sys/socket.h>

#include "base/background.hpp"
#include "base/json_fwd.hpp"
#include "datapath/datapath.hpp"
#include "rules/order.hpp"

namespace idslb {

// Writes log.events: what the appliance itself did, as eve-style lines. The file is opened for each batch,
// on another thread, so it needs no signal after a rotation and a slow disk holds nothing up.
class EventLog : Pinned {
public:
    // Throws InputError if the file cannot be written. An empty path is off.
    static void check(const std::string& path);

    EventLog(EventLoop& loop, const Settings& settings, Datapath& datapath);

    // Nothing is written until it is known.
    void set_community_seed(uint16_t seed) { seed_ = seed; }
    // `way` is how the request came.
    void note_command(const Json& request, std::string_view way, const std::optional<ucred>& sender);
    void note_failure(const std::string& command, const std::string& error);
    void note_run_out(const Order& order);
    // Writes what is left.
    void finish();

    uint64_t written() const { return written_; }
    uint64_t left_out() const { return left_out_; }
    const std::string& problem() const { return problem_; }

private:
    struct Batch;

    void add(Json details, TokenBucket& allowance);
    void flush();

    EventLoop& loop_;
    const Settings& settings_;
    Datapath& datapath_;
    std::optional<uint16_t> seed_;
    std::shared_ptr<Batch> next_;
    TokenBucket commands_{FlowNews::per_second, FlowNews::burst};
    TokenBucket endings_{FlowNews::per_second, FlowNews::burst};
    uint64_t written_ = 0;
    uint64_t left_out_ = 0;
    uint64_t reported_ = 0;  // of those left out
    bool is_writing_ = false;
    std::string problem_;
    Background disk_;
    EventLoop::Subscription flushing_;
};

}  // namespace idslb
