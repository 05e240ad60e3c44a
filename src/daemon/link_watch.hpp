#pragma once

#include "base/event_loop.hpp"
#include "datapath/queue_map.hpp"
#include "balance/link_pair.hpp"

namespace idslb {

// Takes a port down while its peer has no link, so that the far ends see the wire as broken.
class LinkWatch : Pinned {
public:
    LinkWatch(EventLoop& loop, const Settings& settings, const Wiring& wiring);
    ~LinkWatch();

    bool holds_down(size_t port) const;

private:
    struct Pair {
        std::array<uint8_t, 2> ports;
        LinkPair policy;
        std::optional<uint8_t> held{};
    };

    void check(Pair& pair);

    const Settings& settings_;
    const Wiring& wiring_;
    std::vector<Pair> pairs_;
    EventLoop::Subscription checking_;
};

}  // namespace idslb
