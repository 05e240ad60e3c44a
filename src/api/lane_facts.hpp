#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace idslb {

// What a process says of its fast lane and its release of Suricata; see IDSLB_LANE_FACTS in abi.h. The texts
// are fit to print.
struct LaneFacts {
    // Leaves out the lines that it does not know.
    static LaneFacts read(std::string_view text);

    std::vector<std::string> barring_outputs;
    std::vector<std::string> per_packet_outputs;
    std::string unreviewed_release;  // empty if its plugin was compared with its Suricata
    std::string unreviewed_features;
};

}  // namespace idslb
