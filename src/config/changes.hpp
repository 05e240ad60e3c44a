#pragma once

#include "config/settings.hpp"

namespace idslb {

// Makes `next` fit to replace `running`: what only a restart can change is set back, and named.
// That is every setting which changes.cpp does not list as reloadable.
std::vector<std::string> keep_fixed_settings(const Settings& running, Settings& next);

}  // namespace idslb
