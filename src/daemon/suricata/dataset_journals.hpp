#pragma once

#include <string>

#include "base/pinned.hpp"

namespace idslb {

// The folder of the datasets' journals, whose form plugins/suricata/internals/sharing/journal.h describes.
// Suricata's processes save the sets themselves, unless they are killed. So before the first process starts
// and after the last has gone, this puts into each state file what only its journal has.
class DatasetJournals : Pinned {
public:
    // Unless `is_alone`, processes of an earlier run still use the journals, and ours will join them.
    DatasetJournals(const std::string& runtime_folder, bool is_alone);
    ~DatasetJournals();

private:
    std::string folder_;
};

}  // namespace idslb
