#pragma once

#include <optional>
#include <string>

#include "base/clock.hpp"
#include "base/fd.hpp"

namespace idslb {

// What outlasts an appliance together with its table, in a folder under /run. A reboot ends both.
class WireNotes {
public:
    explicit WireNotes(const std::string& appliance);

    // KernelInterface notes here what it has changed.
    const std::string& path() const { return path_; }
    bool exist() const;
    // Whether the table is in this process's network namespace, or there is none.
    bool are_from_here() const;

    // Makes the folder. Whoever has the lock looks after the table, and an appliance has it while it runs.
    void lock();
    bool try_lock();
    void remove() const;

    // The kernel has forwarded since about the last call of this.
    void note_inspecting() const;
    std::optional<Nanoseconds> time_uninspected() const;
    void forget_time() const;

    bool is_cut() const;
    void note_cut(bool is_cut) const;

private:
    bool take_lock(int flags);

    std::string path_;
    Fd lock_;
};

}  // namespace idslb
