#include "daemon/link_watch.hpp"

#include "base/log.hpp"

namespace idslb {

LinkWatch::LinkWatch(EventLoop& loop, const Settings& settings, const QueueMap& queue_map)
    : settings_(settings), queue_map_(queue_map) {
    for (size_t port = 0; port < queue_map.ports.size(); ++port) {
        const auto peer = queue_map.ports[port].peer;
        if (peer > port && settings.ports[port].propagate_link && settings.ports[*peer].propagate_link) {
            pairs_.push_back({{static_cast<uint8_t>(port), *peer}, LinkPair(monotonic_time())});
        }
    }
    checking_ = loop.every(50 * millisecond, [this] {
        for (size_t port = 0; port < queue_map_.ports.size(); ++port) {
            reopen(port);
            follow_mtu(port);
            if (queue_map_.devices[port]->give_way_to_host())
                log::info("the host now uses port \"{}\", so ARP and IPv6 are as they were",
                          settings_.ports[port].name);
        }
        if (is_drained_) return;
        for (Pair& pair : pairs_) check(pair);
    });
}

LinkWatch::~LinkWatch() {
    for (const Pair& pair : pairs_) {
        if (pair.held) queue_map_.devices[*pair.held]->set_link(true);
    }
}

bool LinkWatch::holds_down(size_t port) const {
    return std::ranges::any_of(pairs_, [port](const Pair& pair) { return pair.held == port; });
}

std::vector<std::string> LinkWatch::drain() {
    is_drained_ = true;
    for (Pair& pair : pairs_) pair.held.reset();
    std::vector<std::string> stuck;
    for (size_t port = 0; port < queue_map_.ports.size(); ++port) {
        if (has_drained(port) && !queue_map_.devices[port]->set_link(false))
            stuck.push_back(settings_.ports[port].name);
    }
    return stuck;
}

void LinkWatch::resume() {
    for (size_t port = 0; port < queue_map_.ports.size(); ++port) {
        if (has_drained(port)) queue_map_.devices[port]->set_link(true);
    }
    for (Pair& pair : pairs_) pair.policy = LinkPair(monotonic_time());
    is_drained_ = false;
}

void LinkWatch::reopen(size_t port) {
    const std::string& name = settings_.ports[port].name;
    try {
        if (!queue_map_.devices[port]->reopen_if_replaced()) return;
        log::warning("the interface of port \"{}\" was deleted and made again, and is open once more", name);
        last_errors_[port].clear();
        if (holds_down(port) || has_drained(port)) queue_map_.devices[port]->set_link(false);
    } catch (const std::exception& error) {
        if (std::exchange(last_errors_[port], error.what()) != error.what())
            log::warning("cannot reopen port \"{}\": {}", name, error.what());
    }
}

void LinkWatch::follow_mtu(size_t port) {
    Port& device = *queue_map_.devices[port];
    if (!device.follow_mtu()) return;
    const bool outgrows_buffers = mtu_of_buffers(device.mtu()) > device.traits().mtu;
    log::info("the MTU of port \"{}\" is now {}{}", settings_.ports[port].name, device.mtu(),
              outgrows_buffers ? ". Its longest frames have few buffers until the next start" : "");
}

void LinkWatch::check(Pair& pair) {
    const auto is_up = [this](uint8_t port) { return queue_map_.devices[port]->link_is_up(); };
    const auto side = pair.policy.update({is_up(pair.ports[0]), is_up(pair.ports[1])}, monotonic_time());
    if (side.has_value() == pair.held.has_value()) return;
    const uint8_t port = side ? pair.ports[*side] : *pair.held;
    pair.held = side ? std::optional(port) : std::nullopt;
    const bool done = queue_map_.devices[port]->set_link(!side);
    log::warning("port \"{}\" {} its link, {} its peer \"{}\" {}",
                 settings_.ports[*queue_map_.ports[port].peer].name, side ? "has lost" : "has regained",
                 done ? "so" : "but the driver cannot make", settings_.ports[port].name,
                 done ? "follows" : "follow");
}

}  // namespace idslb
