#pragma once

#include "rules/lists/values.hpp"

namespace idslb {

bool is_json_list(std::string_view text);

// Reads one JSON document, or several in a row, without holding any of them in memory. Throws ListError.
void for_each_json_value(std::string_view text, const std::string& path, const TakeValue& take);

}  // namespace idslb
