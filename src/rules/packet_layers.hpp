#pragma once

#include <boost/container/static_vector.hpp>

#include "packet/parser.hpp"
#include "rules/filter.hpp"

namespace idslb {

// A packet's IP layers, outermost first, for rules to match. A frame with no IP has one layer.
class PacketLayers {
public:
    PacketLayers(const Parser& parser, Bytes frame, const ParsedPacket& packet,
                 std::span<const Prefix> trusted_tunnels);

    // A tunnel's sender chooses its inner headers, so only so many layers can earn a bypass.
    size_t trusted_layers() const { return trusted_layers_; }
    bool is_trusted() const { return trusted_layers_ == size(); }
    size_t size() const { return layers_.size(); }
    const FilterInput& operator[](size_t layer) const { return layers_[layer]; }
    // A first fragment so short that it shows neither a tunnel's header nor our key does.
    bool hides_a_layer() const { return hides_a_layer_; }

private:
    boost::container::static_vector<FilterInput, TunnelSettings::max_depth + 2> layers_;
    size_t trusted_layers_ = 1;
    bool hides_a_layer_ = false;
};

}  // namespace idslb
