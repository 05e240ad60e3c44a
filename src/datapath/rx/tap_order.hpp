#pragma once

#include "datapath/flows/flow_classifier.hpp"

namespace idslb {

// A tap delivers each direction on its own port, so an answer can be read before its question.
// For a connection's first packets, this holds one that acknowledges what has not been seen.
class TapOrder {
public:
    static constexpr size_t capacity = budget::held_for_order;

    TapOrder(const RxContext& context, FlowClassifier& classifier, Nanoseconds hold);

    // For flows marked `ordering`.
    void take(const Packet& packet, FlowId id, uint64_t hash);

    void expire(Nanoseconds now);
    size_t held() const { return held_.size(); }

private:
    struct Held {
        Packet packet;
        FlowId flow;
        uint64_t hash;
        Nanoseconds since;
    };

    bool is_early(const Packet& packet, FlowId id) const;
    void pass_on(const Packet& packet, FlowId id, uint64_t hash);
    void release(FlowId id, bool all);
    void give_up_on_oldest();
    uint16_t& held_count(FlowId id) { return held_counts_[id % held_counts_.size()]; }

    const RxContext& context_;
    FlowClassifier& classifier_;
    const FlowTable& flows_;
    Nanoseconds hold_;
    std::vector<Held> held_;                    // oldest first
    std::array<uint16_t, 4096> held_counts_{};  // spares most packets a search
};

}  // namespace idslb
