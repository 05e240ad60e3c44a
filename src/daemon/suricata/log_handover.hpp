#pragma once

#include "daemon/suricata/suricata_process.hpp"

namespace idslb {

// Gives `next` the place in `home`. What it would overwrite moves to a new folder there, where
// `old`, if it still runs, goes on writing: open files follow a rename.
void hand_over_logs(const std::string& home, SuricataProcess* old, SuricataProcess& next);

}  // namespace idslb
