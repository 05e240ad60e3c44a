#pragma once

#include "packet/parser.hpp"
#include "rules/filter.hpp"

namespace idslb {

// A filter for single frames.
class PacketTest {
public:
    enum class Reach : uint8_t {
        as_tcpdump,
        every_layer,  // and either direction, as in a [[rule]]
    };

    // An empty filter takes everything. Throws InputError.
    PacketTest(const ConfigString& filter, Reach reach, const TunnelSettings& tunnels);

    bool matches(Bytes frame) const;

private:
    std::optional<Filter> filter_;
    Reach reach_;
    Parser parser_;
};

}  // namespace idslb
