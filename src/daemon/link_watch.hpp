#pragma once

#include "balance/link_pair.hpp"
#include "base/event_loop.hpp"
#include "datapath/queue_map.hpp"

namespace idslb {

// Takes a port down while its peer has no link, so that the far ends see the wire as broken.
// Reopens a device that was deleted and made again, and follows changes of MTUs.
class LinkWatch : Pinned {
public:
    LinkWatch(EventLoop& loop, const Settings& settings, const QueueMap& queue_map);
    ~LinkWatch();

    bool holds_down(size_t port) const;

    // Lowers the links of all pairs, and leaves them so at the end. Returns the ports that cannot be lowered.
    std::vector<std::string> drain();
    void resume();
    bool is_drained() const { return is_drained_; }
    bool has_drained(size_t port) const { return is_drained_ && queue_map_.ports[port].peer; }

private:
    struct Pair {
        std::array<uint8_t, 2> ports;
        LinkPair policy;
        std::optional<uint8_t> held{};
    };

    void reopen(size_t port);
    void follow_mtu(size_t port);
    void check(Pair& pair);

    const Settings& settings_;
    const QueueMap& queue_map_;
    std::vector<Pair> pairs_;
    std::vector<std::string> last_errors_ = std::vector<std::string>(queue_map_.ports.size());
    bool is_drained_ = false;
    EventLoop::Subscription checking_;
};

}  // namespace idslb
