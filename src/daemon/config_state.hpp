#pragma once

#include "config/config_file.hpp"
#include "rules/list_reader.hpp"

namespace idslb {

// How what is in force differs from the files. HealthWatch reads its two parts.
class ConfigState {
public:
    struct Difference {
        std::string text;

        const std::string& problem() const { return text; }
    };

    void note_start(const ConfigFile& config, const ListReader& lists);
    void note_reload(const std::vector<std::string>& needing_restart);
    void note_refused_reload(const std::string& error);

    const Difference& refused() const { return refused_; }
    const Difference& awaiting_restart() const { return awaiting_restart_; }

private:
    Difference refused_;
    Difference awaiting_restart_;
};

// Stores the last good copies of what is now in force: of the config too, if `config_text` is given. Returns
// a warning if that fails.
std::optional<std::string> keep_last_good(const std::string& config_path,
                                          const std::optional<std::string>& config_text,
                                          const ListReader& lists);

}  // namespace idslb
