#pragma once

#include <nlohmann/json_fwd.hpp>

namespace idslb {

using Json = nlohmann::ordered_json;

}  // namespace idslb
