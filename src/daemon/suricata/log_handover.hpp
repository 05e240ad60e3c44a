#pragma once

#include "daemon/suricata/suricata_process.hpp"

namespace idslb {

// Gives `next` the place in `home`. What it would overwrite moves to a new folder there, where
// `old`, if it still runs, goes on writing: open files follow a rename.
void hand_over_logs(const std::string& home, SuricataProcess* old, SuricataProcess& next);

// Deletes all but the latest `keep` of those folders, and those `in_use`. Only plain files go: a folder
// inside, such as a file-store, is evidence that nothing else has a copy of.
void prune_retired_logs(const std::string& home, unsigned keep, const std::vector<std::string>& in_use);

}  // namespace idslb
