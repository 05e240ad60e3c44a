// The file that keeps verdicts across restarts. It has checked lines, as base/checked_lines.hpp describes
// them. The first gives the format. Each later one gives a flow its verdict, or ends that if it has no `for`.
//
//   CRC {"format":1}
//   CRC {"protocol":6,"client":["192.0.2.1",40000],"server":["198.51.100.2",80],"established":true,
//        "for":["drop","suricata"],"sid":2019401}
//   CRC {"protocol":6,"client":["192.0.2.1",40000],"server":["198.51.100.2",80]}
//
// A flow may also have "vlans":[7,8], "any_vlan":true or "tunnel":true. `for` has any of these:
//
//   drop      A packet was dropped. `sid` is the signature, if one alone was behind all of the drops.
//   suricata  Suricata blocks the whole flow.
//   command   `idslbctl block` with no time blocks it.
//   rule      A [[rule]] blocks it for a name or a payload. `rule` is the CRC-32 of that rule's identity.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "flow/stored/stored_verdict.hpp"

namespace idslb {

inline constexpr unsigned verdict_format = 1;

struct StoredVerdicts {
    std::vector<StoredVerdict> verdicts;  // those that have not ended; max_stored_verdicts at most
    size_t lines = 0;
    bool can_append = false;
    std::string damage;  // what is wrong with the file; its whole lines are read all the same
};

StoredVerdicts parse_verdicts(std::string_view text);
std::string format_verdicts(std::span<const StoredVerdict> verdicts, bool with_header);

// A damaged file gets a warning. An absent one holds no verdicts.
StoredVerdicts read_verdict_file(const std::string& path);
// Both return once the kernel has it, which is enough to outlast this process, and throw otherwise.
void append_to_verdict_file(const std::string& path, std::span<const StoredVerdict> changes);
void replace_verdict_file(const std::string& path, std::span<const StoredVerdict> verdicts);

}  // namespace idslb
