#pragma once

#include "daemon/commands/control_server.hpp"
#include "daemon/config_state.hpp"
#include "daemon/rule_manager.hpp"
#include "daemon/suricata/yaml_facts.hpp"
#include "daemon/workers/worker_manager.hpp"
#include "dpdk/runtime_folder.hpp"

namespace idslb {

// Applies sensor.toml again, and is the only writer of the running settings. What can be slow runs on
// another thread, and any error changes nothing.
class Reloader : Pinned {
public:
    struct Parts {
        Settings& settings;
        const RuntimeFolder& folder;
        Datapath& datapath;
        Publisher& publisher;
        RuleManager& rules;
        WorkerManager& workers;
        YamlFollower& yaml;
    };

    Reloader(EventLoop& loop, const Parts& parts) : parts_(parts), background_(loop) {}

    // For a start on a wire, once it has passed every check.
    void note_start(const ConfigFile& config, ListReader lists);
    // One that is asked for during another follows it, because the files may have changed again.
    void reload(ControlServer::Reply reply);
    void stop();

    const ConfigState& state() const { return state_; }

private:
    struct Loaded {
        Settings settings;
        std::vector<std::string> kept;
        RuleSet rules;
        std::optional<std::string> text{};  // of the config, if a start would take it
        std::optional<ListReader> lists{};
        std::vector<std::string> warnings{};
        std::optional<std::vector<Copies::Entry>> copies{};  // if they change
        std::optional<YamlFacts> yaml{};
    };

    // The writing of the last good copies, which a reload's answer waits for.
    struct Storing {
        std::optional<std::string> warning;
        bool is_done = false;
        std::function<void(const std::optional<std::string>&)> answer;

        void answer_if_done() {
            if (is_done && answer) std::exchange(answer, {})(warning);
        }
    };

    using Step = std::function<void()>;

    void start();
    void run_aside(Step work, Step next);
    void check_loaded();
    void change_copies(std::vector<Copies::Entry> entries, const Settings& settings, Step next);
    void finish();
    void fail(const std::exception& error);
    Answer take_clients();
    Json apply(Loaded& loaded, const WorkerManager::Change& change);
    std::shared_ptr<Storing> store_files();
    void replace_workers(const WorkerManager::Change& change, const Json& result, const Answer& answer);

    Parts parts_;
    ConfigState state_;
    std::vector<ControlServer::Reply> serving_;
    std::vector<ControlServer::Reply> waiting_;
    std::shared_ptr<Loaded> loaded_;  // during a reload
    bool has_changed_copies_ = false;
    Background background_;
};

}  // namespace idslb
