#include "dpdk/runtime_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <iomanip>

#include "api/protocol.hpp"
#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "dpdk/hugepages.hpp"
#include "wire/interface_knobs.hpp"

namespace idslb {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view replay_prefix = "read.";  // no configured name has a dot

Fd open_lock(const std::string& path) {
    return Fd(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
}

bool try_lock(const Fd& file) {
    return flock(file.get(), LOCK_EX | LOCK_NB) == 0;
}

// Held while folders are made or removed, so that starting and stopping appliances do not race.
Fd lock_root() {
    Fd lock = open_lock(IDSLB_RUNTIME_ROOT "/.lock");
    flock(lock.get(), LOCK_EX);
    return lock;
}

void make_folder(const std::string& path) {
    if (mkdir(path.c_str(), 0755) != 0 && errno != EEXIST) throw_errno("cannot make " + path);
    chmod(path.c_str(), 0755);  // whatever the umask, the control group must reach its socket
}

std::optional<std::string> find_claimant(const std::string& what, const std::string& own_name) {
    std::error_code none_has_run;
    for (const auto& folder : fs::directory_iterator(IDSLB_RUNTIME_ROOT, none_has_run)) {
        if (folder.path().filename() == own_name) continue;
        std::ifstream claims(folder.path() / "claims");
        for (std::string theirs; claims >> std::quoted(theirs);) {
            if (theirs == what && !try_lock(open_lock(folder.path() / "appliance.lock")))
                return folder.path().filename();
        }
    }
    return std::nullopt;
}

}  // namespace

RuntimeFolder::RuntimeFolder(const std::string& name, bool replay)
    : name_(replay ? std::string(replay_prefix) + std::to_string(getpid()) : name),
      path_(runtime_path(name_)) {
    if (geteuid() != 0)
        throw std::runtime_error("the appliance needs root, for hugepages and ports. Run it with sudo");
    make_folder(IDSLB_RUNTIME_ROOT);
    {
        const Fd root = lock_root();
        remove_dead_replays();
        make_folder(path_);
        lock_ = open_lock(path_ + "/appliance.lock");
        if (!try_lock(lock_)) {
            throw std::runtime_error("an appliance named \"" + name_ +
                                     "\" is running already. Stop it, or give this one "
                                     "another name in its config");
        }
        fs::remove(path_ + "/claims");
    }
    workers_lock_ = open_lock(path_ + "/workers.lock");
}

RuntimeFolder::~RuntimeFolder() {
    const Fd root = lock_root();
    std::error_code ignored;
    for (const fs::path& left : std::vector<fs::path>(fs::directory_iterator(path_, ignored), {})) {
        // A journal that is still there has changes to a dataset that could not be saved.
        if (left.filename() == "datasets") continue;
        // These are from a killed run, and this one has failed before it could put its interfaces back.
        if (left.filename().string().starts_with(InterfaceKnobs::notes_stem)) continue;
        fs::remove_all(left, ignored);
    }
    fs::remove(path_ + "/datasets", ignored);
    fs::remove(path_, ignored);
}

std::optional<std::string> RuntimeFolder::claim(const std::string& what) const {
    const Fd root = lock_root();
    std::ofstream(path_ + "/claims", std::ios::app) << std::quoted(what) << '\n';
    return find_claimant(what, name_);
}

std::optional<std::string> RuntimeFolder::claimant_of(const std::string& what) {
    const Fd root = lock_root();
    return find_claimant(what, "");
}

void RuntimeFolder::remove_dead_replays() {
    std::error_code ignored;
    for (const auto& folder : fs::directory_iterator(IDSLB_RUNTIME_ROOT, ignored)) {
        const std::string name = folder.path().filename();
        if (!name.starts_with(replay_prefix) || !try_lock(open_lock(folder.path() / "appliance.lock")))
            continue;
        remove_eal_files(eal_prefix_for(name));
        fs::remove_all(folder, ignored);
    }
}

bool RuntimeFolder::clear_up(bool waits_for_workers) const {
    bool are_gone = try_lock(workers_lock_);
    if (!are_gone && waits_for_workers) {
        log::info("waiting for the workers of an earlier run to exit");
        for (const Nanoseconds start = monotonic_time();
             !are_gone && monotonic_time() - start < 20 * second;) {
            sleep_for(20 * millisecond);
            are_gone = try_lock(workers_lock_);
        }
        if (!are_gone) log::warning("a worker of an earlier run is still there; starting all the same");
    }
    flock(workers_lock_.get(), LOCK_SH | LOCK_NB);  // so that the workers of several runs can have it
    // A run that was killed has left the sockets of its Suricata processes. The journals of its datasets
    // stay.
    for (const fs::path& left : std::vector<fs::path>(fs::directory_iterator(path_), {})) {
        const std::string file = left.filename();
        if (file.starts_with("process-") || file.starts_with("suricata-")) fs::remove_all(left);
    }
    return are_gone;
}

}  // namespace idslb
