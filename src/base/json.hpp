#pragma once

#include <nlohmann/json.hpp>

#include "base/json_fwd.hpp"

namespace idslb {

// Never throws: bytes that are not UTF-8 are replaced. It is ASCII, so it is safe in a terminal.
inline std::string to_text(const Json& document, int indent = 2) {
    return document.dump(indent, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace idslb
