#include "daemon/config_state.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace idslb {

void ConfigState::note_start(const ConfigFile& config, const ListReader& lists) {
    std::vector<std::string> problems = lists.problems();
    if (!config.refusal.empty())
        problems.insert(problems.begin(), config.refusal + ". The last good copy of the config is in force");
    if (!problems.empty()) refused_.text = join(problems, ". ") + ". Mend that, and run: idslbctl reload";
}

void ConfigState::note_reload(const std::vector<std::string>& needing_restart) {
    refused_ = awaiting_restart_ = {};
    if (needing_restart.empty()) return;
    awaiting_restart_.text = fmt::format("changes to the config wait for a restart of the appliance: {}",
                                         join(needing_restart, ", "));
}

void ConfigState::note_refused_reload(const std::string& error) {
    refused_.text =
        fmt::format("the last reload was refused: {}. Mend that, and run: idslbctl reload", error);
}

std::optional<std::string> keep_last_good(const std::string& config_path,
                                          const std::optional<std::string>& config_text,
                                          const ListReader& lists) {
    // The two folders may be on different disks, so a failure in one does not stop the other.
    std::optional<std::string> warning;
    const auto attempt = [&warning](const std::function<void()>& step) {
        try {
            step();
        } catch (const std::exception& error) {
            warning = fmt::format("a last good copy was not stored: {}. A start cannot fall back to it",
                                  error.what());
        }
    };
    attempt([&lists] { lists.keep_copies(); });
    if (!config_text) return warning;
    attempt([&] {
        LastGood::of_configs().keep(config_path, *config_text);
        // Until now, the config's earlier copy may have needed them.
        lists.remove_other_copies();
    });
    return warning;
}

}  // namespace idslb
