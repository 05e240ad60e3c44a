#pragma once

#include <array>
#include <string_view>

#include "idslb/abi.h"

namespace idslb {

struct UnreadText {
    std::string_view name;
    std::string_view cause;
    std::string_view remedy;
};

inline constexpr auto unread_texts = std::to_array<UnreadText>({
    {"", "", ""},
    {"bad_checksum", "TCP checksums are wrong",
     "Turn off checksum offload where the copies are made, or set stream.checksum-validation: no in "
     "suricata.yaml"},
    {"no_session", "it sees one direction of connections, or missed the start",
     "Give the sensor both directions, or set stream.async-oneside: true in suricata.yaml. For older "
     "connections, see failure.existing_connections"},
    {"parser_lost", "it picked connections up in the middle of a message",
     "This ends with each client's next request. See idslbctl flows"},
    {"memcap", "it has reached a memcap",
     "Raise flow.memcap, stream.memcap, stream.reassembly.memcap or defrag.memcap in suricata.yaml. Its "
     "stats show which"},
});
static_assert(unread_texts.size() == IDSLB_UNREAD_COUNT);

struct MemcapText {
    std::string_view name;
    std::string_view setting;  // in suricata.yaml
};

inline constexpr auto memcap_texts = std::to_array<MemcapText>({{"flow", "flow.memcap"},
                                                                {"stream", "stream.memcap"},
                                                                {"reassembly", "stream.reassembly.memcap"},
                                                                {"defrag", "defrag.memcap"}});
static_assert(memcap_texts.size() == IDSLB_MEMCAP_COUNT);

}  // namespace idslb
