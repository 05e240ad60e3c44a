#pragma once

#include <list>

#include "daemon/link_watch.hpp"
#include "daemon/rule_manager.hpp"

namespace idslb {

// Carries out the order to drain. It stops reading the ports, lets the packets in flight leave, and lowers
// the links. It raises them once the order has ended.
class Drain : Pinned {
public:
    Drain(EventLoop& loop, const Settings& settings, Datapath& datapath, const RuleManager& rules,
          LinkWatch& links);

    // Acts on a change of the order at once. Calls back when the links are as it says, or with the reason
    // why they cannot be.
    using Done = std::function<void(const std::string& error)>;
    void follow_order(Done done);
    // For health. Empty unless the links are drained.
    std::string problem() const;

private:
    void check();
    void lower_links();
    void conclude();

    EventLoop& loop_;
    const Settings& settings_;
    Datapath& datapath_;
    const RuleManager& rules_;
    LinkWatch& links_;
    std::list<Done> waiting_;
    std::string error_;
    EventLoop::Subscription emptying_;
    EventLoop::Subscription checking_;
};

}  // namespace idslb
