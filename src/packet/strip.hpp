#pragma once

#include "packet/parser.hpp"

namespace idslb {

struct Strip {
    bool tunnels = false;
    bool tags = false;  // all between the Ethernet addresses and IP, such as VLANs and MPLS

    bool operator==(const Strip&) const = default;
};

// An Ethernet frame, which lies in `frame` or in `buffer`. A malformed frame stays as it is, and so does the
// tunnel in a fragment.
Bytes stripped(const Parser& parser, Bytes frame, Strip strip, std::vector<uint8_t>& buffer);

}  // namespace idslb
