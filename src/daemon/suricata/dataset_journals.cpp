#include "daemon/suricata/dataset_journals.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/log.hpp"

namespace idslb {
namespace {

namespace fs = std::filesystem;

constexpr const char* save_record_suffix = ".saved";

struct SaveRecord {
    off_t journal_size = 0;
    off_t file_size = 0;
    std::string file;
};

// Whether each value ends up in the set.
using UnsavedChanges = std::map<std::string, bool>;

UnsavedChanges read_changes(const fs::path& journal, off_t from) {
    std::ifstream text(journal);
    text.seekg(from);
    // Each change starts with its line break, so what comes before the first is no change.
    text.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
    UnsavedChanges changes;
    for (std::string line; std::getline(text, line);) {
        if (line.size() < 3 || !line.ends_with(';')) continue;
        changes[line.substr(1, line.find_first_of(" ;") - 1)] = line.front() == '+';
    }
    return changes;
}

std::string with_changes(const fs::path& state_file, const UnsavedChanges& changes) {
    std::ifstream old(state_file);
    if (!old && errno != ENOENT) throw_errno("cannot read " + state_file.string());
    std::string text;
    for (std::string value; std::getline(old, value);) {
        if (!changes.contains(value)) text += value + '\n';
    }
    if (old.bad()) throw_errno("cannot read " + state_file.string());
    for (const auto& [value, is_in_set] : changes) {
        if (is_in_set) text += value + '\n';
    }
    return text;
}

// A new file belongs to the journal's owner, which is Suricata's user.
void replace_state_file(const fs::path& path, const std::string& text, const Fd& journal) {
    struct stat model{};
    if (stat(path.c_str(), &model) != 0) {
        fstat(journal.get(), &model);
        model.st_mode = 0644;
    }
    const std::string next = path.string() + ".new";
    unlink(next.c_str());
    const Fd file(::open(next.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file) throw_errno("cannot write " + next);
    errno = ENOSPC;  // what a short write means
    if (write(file.get(), text.data(), text.size()) == std::ssize(text) &&
        fchown(file.get(), model.st_uid, model.st_gid) == 0 &&
        fchmod(file.get(), model.st_mode & 0666) == 0 && fsync(file.get()) == 0 &&
        rename(next.c_str(), path.c_str()) == 0)
        return;
    const std::string cause = error_text();
    unlink(next.c_str());
    throw std::runtime_error(fmt::format("cannot write {}: {}", path.string(), cause));
}

// Only the changes since the last save count, so what an operator has taken out of the file stays out.
void save_rest(const fs::path& journal, const Fd& locked, const SaveRecord& saved) {
    const fs::path file = fs::weakly_canonical(saved.file);
    const bool was_cleared = saved.file_size != 0 && (!fs::exists(file) || fs::is_empty(file));
    if (was_cleared) return;
    const UnsavedChanges changes = read_changes(journal, saved.journal_size);
    if (changes.empty()) return;
    replace_state_file(file, with_changes(file, changes), locked);
    log::info("saved {} changes to the dataset in {}, which Suricata had not", changes.size(), file.string());
}

enum class Moment : uint8_t { start, stop };

// The journal of a set with no state file outlasts a crash of the appliance, and no stop.
void settle_journal(const fs::path& journal, Moment moment) {
    const Fd locked(::open(journal.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
    if (!locked || flock(locked.get(), LOCK_EX | LOCK_NB) != 0)
        throw_errno("cannot lock " + journal.string());
    const fs::path record_path = journal.string() + save_record_suffix;
    std::ifstream record(record_path);
    SaveRecord saved;
    record >> saved.journal_size >> saved.file_size >> std::ws;
    const bool has_state_file = !std::getline(record, saved.file).fail();
    if (has_state_file) save_rest(journal, locked, saved);
    if (!has_state_file && moment == Moment::start) return;
    fs::remove(journal);
    fs::remove(record_path);
}

void settle_journals(const fs::path& folder, Moment moment) {
    std::error_code absent;
    for (const fs::path& journal : std::vector<fs::path>(fs::directory_iterator(folder, absent), {})) {
        if (journal.extension() == save_record_suffix) continue;
        try {
            settle_journal(journal, moment);
        } catch (const std::exception& error) {
            log::warning("a dataset's latest changes are only in {}, for the next Suricata to load: {}",
                         journal.string(), error.what());
        }
    }
}

}  // namespace

DatasetJournals::DatasetJournals(const std::string& runtime_folder, bool is_alone)
    : folder_(runtime_folder + "/datasets") {
    if (is_alone) settle_journals(folder_, Moment::start);
}

DatasetJournals::~DatasetJournals() {
    settle_journals(folder_, Moment::stop);
}

}  // namespace idslb
