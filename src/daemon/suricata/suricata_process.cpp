#include "daemon/suricata/suricata_process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <pwd.h>
#include <sys/stat.h>
#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/child.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace idslb {
namespace {

namespace fs = std::filesystem;

constexpr const char* plugin_file = "idslb-suricata.so";

// Empty if there is none.
std::string find_binary(const std::string& binary) {
    if (binary.find('/') != std::string::npos) return access(binary.c_str(), X_OK) == 0 ? binary : "";
    const char* path = getenv("PATH");
    for (const std::string_view folder : split(path != nullptr ? path : "/usr/bin", ':')) {
        if (access((fs::path(folder) / binary).c_str(), X_OK) == 0) return fs::path(folder) / binary;
    }
    return "";
}

fs::path plugin_beside_us() {
    return fs::read_symlink("/proc/self/exe").parent_path() / plugin_file;
}

// Installed plugins lie side by side, in a folder for each version of Suricata.
std::string find_plugin(const SuricataSettings& settings) {
    if (!settings.plugin.empty()) return settings.plugin;
    if (fs::exists(plugin_beside_us())) return plugin_beside_us();
    const std::string banner = output_of({settings.binary, "-V"}, 10 * second).value_or("");
    const auto words = split(banner, ' ');  // This is Suricata version 8.0.8 RELEASE
    return fs::path(IDSLB_PLUGIN_DIR) / (words.size() > 4 ? trim(words[4]) : "unknown-version") / plugin_file;
}

// The folder and the files in it. Links are left alone: the user could have put them there.
void give_to(const passwd& user, const std::string& folder) {
    bool given = lchown(folder.c_str(), user.pw_uid, user.pw_gid) == 0;
    for (const auto& entry : fs::directory_iterator(folder)) {
        const Fd file(::open(entry.path().c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
        struct stat found{};
        if (fstat(file.get(), &found) == 0 && S_ISREG(found.st_mode) && found.st_nlink == 1)
            given &= fchownat(file.get(), "", user.pw_uid, user.pw_gid, AT_EMPTY_PATH) == 0;
    }
    if (!given) throw_errno("cannot give " + folder + " to suricata.user");
}

void replace_link(const std::string& link, const std::string& target) {
    fs::remove(link + ".new");
    fs::create_symlink(target, link + ".new");
    fs::rename(link + ".new", link);
}

std::vector<std::string> command_line(const SuricataSettings& settings, const std::string& stem,
                                      const std::string& logs, const std::string& plugin_arguments) {
    std::vector<std::string> words{settings.binary,
                                   "-c",
                                   settings.config,
                                   "-l",
                                   logs,
                                   "--runmode",
                                   "workers",
                                   "--set",
                                   "plugins.idslb=" + find_plugin(settings),
                                   "--capture-plugin",
                                   "idslb",
                                   "--capture-plugin-args",
                                   plugin_arguments};
    if (!settings.user.empty()) words.insert(words.end(), {"--user", settings.user});
    words.insert(words.end(), settings.args.begin(), settings.args.end());
    words.insert(words.end(), {"--set", "unix-command.filename=" + stem + "/socket"});
    return words;
}

// In a process group of its own, so that Ctrl-C reaches only us, and we can stop it in order.
pid_t spawn(std::vector<std::string> words, const std::string& folder, int console, int inherited) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&files, console, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, console, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&files, inherited, STDERR_FILENO + 1);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 2);
    posix_spawn_file_actions_addchdir_np(&files, folder.c_str());
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

    std::vector<char*> arguments;
    arguments.reserve(words.size() + 1);
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    std::vector<char*> environment;
    for (char** variable = environ; *variable != nullptr; ++variable) {
        const std::string_view entry = *variable;
        const bool is_ours = entry.starts_with("NOTIFY_SOCKET=") || entry.starts_with("WATCHDOG_");
        if (!is_ours) environment.push_back(*variable);
    }
    // Transparent huge pages for Suricata's heap spare it page faults and TLB misses.
    std::string tunables = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864";
    if (getenv("GLIBC_TUNABLES") == nullptr) environment.push_back(tunables.data());
    environment.push_back(nullptr);

    pid_t pid = 0;
    const int error =
        posix_spawnp(&pid, arguments[0], &files, &attributes, arguments.data(), environment.data());
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    if (error != 0) throw std::runtime_error(fmt::format("cannot start {}: {}", words[0], error_text(error)));
    return pid;
}

}  // namespace

void SuricataProcess::check_yaml_exists(const SuricataSettings& settings) {
    std::error_code unreadable;  // by this user, which says nothing of root
    if (fs::status(settings.config, unreadable).type() == fs::file_type::not_found)
        throw InputError(
            fmt::format("there is no {}. Set suricata.config to your suricata.yaml", settings.config));
}

void SuricataProcess::check_installed(const SuricataSettings& settings) {
    if (find_binary(settings.binary).empty()) {
        throw InputError(fmt::format("cannot find the program {}. Install Suricata 8, or set suricata.binary",
                                     settings.binary));
    }
    check_yaml_exists(settings);
    if (!settings.user.empty() && getpwnam(settings.user.c_str()) == nullptr) {
        throw InputError(fmt::format(
            "suricata.user \"{0}\" does not exist. Make it with: useradd --system {0}", settings.user));
    }
    if (!fs::exists(find_plugin(settings))) {
        throw InputError(fmt::format(
            "there is no {}. Build the plugin against Suricata's headers (tools/suricata-headers), "
            "or set suricata.plugin",
            find_plugin(settings)));
    }
}

std::vector<std::string> SuricataProcess::program_files(const SuricataSettings& settings) {
    std::vector<std::string> files{find_binary(settings.binary), settings.plugin, plugin_beside_us()};
    std::error_code absent;
    for (const auto& version : fs::directory_iterator(IDSLB_PLUGIN_DIR, absent))
        files.push_back(version.path() / plugin_file);
    return files;
}

Launcher SuricataProcess::launcher(EventLoop& loop, const Settings& settings, const RuntimeFolder& folder,
                                   const TenantBook& tenants) {
    return [&loop, &settings, &folder, &tenants](unsigned instance, std::function<void()> on_exit) {
        check_installed(settings.suricata);
        auto process = std::make_unique<SuricataProcess>(settings, folder, instance, tenants);
        EventLoop::Subscription& awaiting = process->awaiting_exit_;
        awaiting = loop.when_readable(process->pidfd_.get(), [&awaiting, on_exit = std::move(on_exit)] {
            awaiting.reset();
            on_exit();
        });
        return process;
    };
}

SuricataProcess::SuricataProcess(const Settings& settings, const RuntimeFolder& folder,
                                 std::optional<unsigned> instance, const TenantBook& tenants) {
    static unsigned serial = 0;
    stem_ = fmt::format("{}/process-{}-{}", folder.path(), getpid(), serial++);
    const SuricataSettings& suricata = settings.suricata;
    const std::string log_dir = instance ? suricata.logs_of(*instance) : folder.path() + "/trial";
    console_path_ = instance ? suricata.console_of(*instance) : log_dir + "/console.log";
    const bool is_shared = instance && suricata.shares_logs();
    std::error_code error;
    // A shared folder that is in use is the site's, and may hold any other logs.
    const bool is_ours = !is_shared || !fs::exists(log_dir, error) || fs::is_empty(log_dir, error);
    const fs::path path = console_path_;
    fs::create_directories(path.parent_path(), error);
    const Fd parent(
        ::open(path.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC | (is_shared ? O_NOFOLLOW : 0)));
    const Fd console(parent ? openat(parent.get(), path.filename().c_str(),
                                     O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0640)
                            : -1);
    if (!console) {
        throw InputError(fmt::format("cannot write in {}: {}. Check suricata.log_dir", log_dir,
                                     error ? error.message() : error_text()));
    }
    console_start_ = lseek(console.get(), 0, SEEK_END);
    fs::create_directory(stem_);
    if (const passwd* user = suricata.user.empty() ? nullptr : getpwnam(suricata.user.c_str())) {
        give_to(*user, stem_);
        if (is_ours) give_to(*user, log_dir);
    }
    std::vector<std::string> words = command_line(suricata, stem_, log_dir,
                                                  fmt::format("name={},instance={},wait=no", folder.name(),
                                                              instance ? std::to_string(*instance) : "none"));
    std::ranges::copy(tenants.as_options(), std::back_inserter(words));
    pid_ = spawn(std::move(words), settings.folder, console.get(), folder.workers_lock());
    pidfd_ = Fd(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));
}

SuricataProcess::~SuricataProcess() {
    if (!has_exited()) {
        signal(SIGKILL);
        waitpid(pid_, nullptr, 0);
    }
    std::error_code ignored;
    fs::remove_all(stem_, ignored);
}

void SuricataProcess::name_socket(const std::string& path) const {
    try {
        replace_link(path, socket_path());
    } catch (const fs::filesystem_error& error) {
        log::warning("suricatasc will not reach process {}: {}", pid_, error.what());
    }
}

// To its group: the binary may be a script that starts Suricata.
void SuricataProcess::signal(int number) {
    if (!status_) kill(-pid_, number);
}

bool SuricataProcess::has_exited() {
    int status = 0;
    if (!status_ && waitpid(pid_, &status, WNOHANG) == pid_) status_ = status;
    return status_.has_value();
}

std::string SuricataProcess::describe_exit() const {
    const int status = status_.value_or(0);
    std::string text = WIFSIGNALED(status) ? fmt::format("was killed by signal {} ({})", WTERMSIG(status),
                                                         strsignal(WTERMSIG(status)))
                                           : fmt::format("exited with status {}", WEXITSTATUS(status));
    std::ifstream console(console_path_);
    console.seekg(console_start_);
    std::vector<std::string> errors;
    std::string last;
    for (std::string line; errors.size() < 3 && std::getline(console, line);) {
        if (!trim(line).empty()) last = line.substr(0, 400);
        const bool is_error = line.starts_with("E: ") || line.find("Error") != std::string::npos ||
                              line.find("Failed to open") != std::string::npos;
        if (is_error) errors.push_back(last);
    }
    if (errors.empty() && !last.empty() && WIFEXITED(status) && status != 0) errors.push_back(last);
    if (!errors.empty()) text += ", saying \"" + join(errors, "\" and \"") + "\"";
    return text + ". See " + console_path_;
}

}  // namespace idslb
