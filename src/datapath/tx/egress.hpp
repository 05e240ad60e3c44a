#pragma once

#include "datapath/tx/drop_history.hpp"
#include "datapath/tx/copy_fanout.hpp"
#include "datapath/tx/transmitter.hpp"

namespace idslb {

// An RX core's way out: each packet ends here, once, with its fate.
class Egress : Pinned {
public:
    // `transmitter` is this thread's own, if it has one.
    Egress(uint8_t thread, const Wiring& wiring, Counters& counters, Bin& bin, Transmitter* transmitter,
           Splitter& splitter, DropHistory& drops, const Nanoseconds& now);

    [[gnu::always_inline]] void finish(rte_mbuf* mbuf, uint8_t port, bool forwarded, Fate fate,
                                       Blame blame = {}) {
        if (forwarded || !fate.passes() || splitter_.is_active()) [[unlikely]]
            return finish_unusual(mbuf, port, forwarded, fate, blame);
        forwards_ ? add({mbuf, port, fate, Parcel::no_return}) : bin_.discard(mbuf, fate);
    }
    [[gnu::always_inline]] void finish(const Packet& packet, Fate fate, Blame blame = {}) {
        finish(packet.mbuf, packet.port, packet.forwarded, fate, blame);
    }
    void note_drop(const rte_mbuf* mbuf, uint8_t port, Fate fate, Blame blame) {
        drops_.note(frame_of(mbuf), port, fate, blame, now_);
    }

    // For a packet that we made. False if it stays the caller's.
    bool send_own(rte_mbuf* mbuf, uint8_t as_from_port);

    // Sends now. If the port takes the packet, it comes back to this core to be inspected.
    void forward_first(rte_mbuf* mbuf, uint8_t port) {
        rte_mbuf_refcnt_update(mbuf, 1);
        add({mbuf, port, Fate(Outcome::missed), thread_});
    }

    void flush();

    // What a fate becomes under the emergency switch.
    Fate enforce(Fate fate) const { return enforcing ? fate : fate.forgiven(); }
    bool enforcing = true;

private:
    struct Outlet {
        unsigned count = 0;
        PrivateRing<Parcel>* ring = nullptr;  // null if this thread sends
        PrivateRing<Parcel>* own_ring = nullptr;
        std::array<Parcel, burst_size> parcels;
    };

    [[gnu::always_inline]] void add(const Parcel& parcel) {
        Outlet& outlet = outlets_[parcel.port];
        const unsigned count = outlet.count++;
        outlet.parcels[count] = parcel;
        if (count + 1 == burst_size) flush(outlet);
    }
    void finish_unusual(rte_mbuf* mbuf, uint8_t port, bool forwarded, Fate fate, Blame blame);
    void flush(Outlet& outlet);

    Counters& counters_;
    Bin& bin_;
    Transmitter* transmitter_;
    Splitter& splitter_;
    DropHistory& drops_;
    const Nanoseconds& now_;
    uint8_t thread_;
    bool forwards_;
    std::vector<Outlet> outlets_;  // by the port that packets came in on
};

}  // namespace idslb
