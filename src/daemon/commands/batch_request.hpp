#pragma once

#include "daemon/commands/requests.hpp"
#include "daemon/rule_manager.hpp"

namespace idslb {

// Reads the addresses that came with a `block --file` or `unblock --file`, on another thread, which also
// runs any `examine`. A failure goes to `reply`, and so does whatever `go_on` throws.
void with_batch(Background& background, const Json& request, const Reply& reply,
                std::function<void(const RuleManager::Batch&)> examine,
                std::function<void(RuleManager::Batch)> go_on);

}  // namespace idslb
