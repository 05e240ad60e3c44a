#pragma once

#include <fmt/core.h>

namespace idslb {

inline std::string advice_to_unwrap(std::string_view tunnel, uint64_t packets) {
    return fmt::format(
        "{0} packets were in {1}, which Suricata cannot look inside. "
        "To inspect what they carry, add \"{1}\" to normalize.unwrap.",
        packets, tunnel);
}

inline std::string advice_on_wrapped_fragments(uint64_t packets) {
    return fmt::format(
        "{} tunnel packets came in fragments, so Suricata did not see inside them. "
        "Raise the MTU on the tunnel's path.",
        packets);
}

}  // namespace idslb
