#pragma once

#include <string>
#include <vector>

#include "base/json_fwd.hpp"

namespace idslb {

// One answer to a command on Suricata's socket, from those of several processes. Each is
// {"return": "OK" or "NOK", "message": ...}.
Json merge_answers(const std::string& command, const std::vector<Json>& answers);

Json suricata_answer(bool is_ok, Json message);

}  // namespace idslb
