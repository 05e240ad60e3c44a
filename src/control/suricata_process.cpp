#include "control/suricata_process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/error.hpp"
#include "base/text.hpp"

namespace idslb {
namespace {

namespace fs = std::filesystem;

constexpr const char* plugin_file = "idslb-suricata.so";

std::string find_plugin(const SuricataSettings& settings) {
    if (!settings.plugin.empty()) return settings.plugin;
    const fs::path beside = fs::read_symlink("/proc/self/exe").parent_path() / plugin_file;
    return fs::exists(beside) ? beside : fs::path(IDSLB_PLUGIN_DIR) / plugin_file;
}

bool is_runnable(const std::string& binary) {
    if (binary.find('/') != std::string::npos) return access(binary.c_str(), X_OK) == 0;
    const char* path = getenv("PATH");
    return std::ranges::any_of(split(path != nullptr ? path : "/usr/bin", ':'),
                               [&binary](std::string_view folder) {
                                   return access((fs::path(folder) / binary).c_str(), X_OK) == 0;
                               });
}

std::vector<std::string> command_line(const SuricataSettings& settings, const RuntimeFolder& folder,
                                      unsigned instance, const std::string& log_dir) {
    std::vector<std::string> words{
        settings.binary,
        "-c",
        settings.config,
        "-l",
        log_dir,
        "--runmode",
        "workers",
        "--set",
        "plugins.idslb=" + find_plugin(settings),
        "--set",
        fmt::format("unix-command.filename={}/suricata-{}.sock", folder.path(), instance),
        "--capture-plugin",
        "idslb",
        "--capture-plugin-args",
        fmt::format("name={},instance={},wait=no", folder.name(), instance)};
    words.insert(words.end(), settings.args.begin(), settings.args.end());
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
        if (!std::string_view(*variable).starts_with("NOTIFY_SOCKET="))
            environment.push_back(*variable);  // that is ours to use
    }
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

void SuricataProcess::check_installed(const SuricataSettings& settings) {
    if (!is_runnable(settings.binary)) {
        throw InputError(fmt::format("cannot find the program {}. Install Suricata 8, or set suricata.binary",
                                     settings.binary));
    }
    if (!fs::exists(settings.config))
        throw InputError(
            fmt::format("there is no {}. Set suricata.config to your suricata.yaml", settings.config));
    if (!fs::exists(find_plugin(settings))) {
        throw InputError(fmt::format(
            "there is no {}. Build the plugin against Suricata's headers (tools/suricata-headers), "
            "or set suricata.plugin",
            find_plugin(settings)));
    }
}

SuricataProcess::SuricataProcess(const Settings& settings, const RuntimeFolder& folder, unsigned instance) {
    const std::string log_dir = fs::path(settings.suricata.log_dir) / std::to_string(instance);
    console_path_ = log_dir + "/console.log";
    std::error_code error;
    fs::create_directories(log_dir, error);
    const Fd console(::open(console_path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0640));
    if (!console) {
        throw InputError(fmt::format("cannot write in {}: {}. Check suricata.log_dir", log_dir,
                                     error ? error.message() : error_text()));
    }
    console_start_ = lseek(console.get(), 0, SEEK_END);
    pid_ = spawn(command_line(settings.suricata, folder, instance, log_dir), settings.folder, console.get(),
                 folder.workers_lock());
    pidfd_ = Fd(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));
}

SuricataProcess::~SuricataProcess() {
    if (has_exited()) return;
    signal(SIGKILL);
    waitpid(pid_, nullptr, 0);
}

void SuricataProcess::signal(int number) const {
    if (!status_) kill(pid_, number);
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
