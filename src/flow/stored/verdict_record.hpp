// One line of the file that verdict_file.hpp describes.
#pragma once

#include <optional>

#include "base/json_fwd.hpp"
#include "flow/stored/stored_verdict.hpp"

namespace idslb {

Json record_of_verdict(const StoredVerdict& verdict);
// Nothing if the record is not valid.
std::optional<StoredVerdict> verdict_of_record(const Json& record);

}  // namespace idslb
