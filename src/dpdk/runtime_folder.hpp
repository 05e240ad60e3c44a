#pragma once

#include <optional>
#include <string>

#include "base/fd.hpp"
#include "base/pinned.hpp"

namespace idslb {

// The appliance's claim on its name, and the folder for its sockets. Clears up after a killed run.
class RuntimeFolder : Pinned {
public:
    // A replay gets a name of its own, so that it can run beside the appliance and other replays.
    RuntimeFolder(const std::string& name, bool replay);
    ~RuntimeFolder();

    const std::string& name() const { return name_; }
    const std::string& path() const { return path_; }
    std::string eal_prefix() const { return eal_prefix_for(name_); }

    // Call before any worker starts. The workers of a killed run may still be flushing their logs, and hold
    // their hugepages until then. Returns whether they are gone.
    bool clear_up(bool waits_for_workers) const;

    // Workers that we start inherit this lock, so a later run can tell when they have all exited.
    int workers_lock() const { return workers_lock_.get(); }

    // Notes that this appliance uses `what`. Returns the name of a running one that does too.
    std::optional<std::string> claim(const std::string& what) const;
    static std::optional<std::string> claimant_of(const std::string& what);

private:
    static std::string eal_prefix_for(const std::string& name) { return "idslb-" + name; }
    static void remove_dead_replays();

    std::string name_;
    std::string path_;
    Fd lock_;
    Fd workers_lock_;
};

}  // namespace idslb
