#pragma once

#include "datapath/flows/exempter.hpp"
#include "rules/l7/reader_pool.hpp"

namespace idslb {

// Applies the rules, the operator's orders and the shunt limits.
class RuleEvaluator {
public:
    // What to ask of the worker along with a packet of an inspected flow.
    struct Request {
        Cause shunt_for = Cause::none;
        bool then_block = false;  // this packet too
    };

    RuleEvaluator(RxContext& context, Exempter& exempter)
        : context_(context), exempter_(exempter), readers_(context.thread) {}

    // For a flow that is new, or older than the rules. May change its state.
    void review(const Packet& packet, FlowId id);
    // For each packet of a watched flow, once it is counted. May change its state.
    Request watch(const Packet& packet, FlowId id);
    // The rule for a packet that no entry speaks for: a fragment, a related packet, or a SYN on an old entry.
    const Rule* rule_for(const Packet& packet, const Content& content) const;

private:
    const RuleSet& rules() const { return context_.settings->rules; }
    PacketLayers layers_of(const Packet& packet) const;
    void apply(FlowId id, const Rule* rule);
    void note_hit(FlowId id, const Rule& rule);
    void start_reading(const Packet& packet, FlowId id);
    Request read(const Packet& packet, FlowId id);
    Request follow_handshake(const Packet& packet, FlowId id);
    Request end_handshake(FlowId id) const;

    RxContext& context_;
    Exempter& exempter_;
    ReaderPool readers_;
};

}  // namespace idslb
