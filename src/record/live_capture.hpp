#pragma once

#include <list>
#include <mutex>

#include "base/fd.hpp"
#include "record/packet_test.hpp"
#include "record/sink.hpp"

namespace idslb {

// Streams pcapng to the clients of "idslbctl capture". One that is slow misses packets.
class LiveCapture final : public Sink {
public:
    static constexpr size_t max_viewers = 4;

    explicit LiveCapture(std::vector<std::string> ports) : ports_(std::move(ports)) {}

    // Any thread may call these two. `socket` does not block.
    void add_viewer(Fd socket, PacketTest test);
    size_t viewers() const { return viewer_count_; }

    void take(const Copy& copy) override;
    void flush() override;
    Nanoseconds max_pause() const override { return viewers() != 0 ? millisecond : 20 * millisecond; }

private:
    struct Viewer {
        Fd socket;
        PacketTest test;
        std::vector<uint8_t> unsent;
    };

    std::vector<std::string> ports_;
    std::list<Viewer> viewers_;
    std::atomic<size_t> viewer_count_ = 0;
    std::atomic<Nanoseconds> since_ = 0;
    std::mutex lock_;  // for the next
    std::list<Viewer> newcomers_;
};

}  // namespace idslb
