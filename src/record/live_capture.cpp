#include "record/live_capture.hpp"

#include <sys/socket.h>

namespace idslb {

void LiveCapture::add_viewer(Fd socket, PacketTest test) {
    const std::scoped_lock guard(lock_);
    newcomers_.push_back(
        {std::move(socket), std::move(test), pcapng::write_header({"dpdk-ids-lb capture", ports_})});
    if (viewer_count_ == 0) since_ = read_clock(CLOCK_REALTIME);
    ++viewer_count_;
}

void LiveCapture::take(const Copy& copy) {
    if (copy.packet.time < since_) return;  // dispatched before packets were noted, so its notes are stale
    constexpr size_t max_unsent = 4 << 20;
    for (Viewer& viewer : viewers_) {
        if (!viewer.test.matches(copy.packet.frame)) continue;
        const size_t end = viewer.unsent.size();
        ++(end < max_unsent ? packets : missed);
        if (end >= max_unsent) continue;
        viewer.unsent.resize(end + pcapng::size_of(copy.packet));
        pcapng::write_packet(copy.packet, &viewer.unsent[end]);
    }
}

void LiveCapture::flush() {
    viewer_count_ -= viewers_.remove_if([](Viewer& viewer) {
        // Sending nothing still tells whether the client has left.
        const ssize_t sent =
            send(viewer.socket.get(), viewer.unsent.data(), viewer.unsent.size(), MSG_NOSIGNAL);
        viewer.unsent.erase(viewer.unsent.begin(), viewer.unsent.begin() + std::max<ssize_t>(sent, 0));
        return sent < 0 && errno != EAGAIN;
    });
    const std::scoped_lock guard(lock_);
    viewers_.splice(viewers_.end(), newcomers_);
}

}  // namespace idslb
