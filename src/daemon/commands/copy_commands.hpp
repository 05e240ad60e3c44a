#pragma once

#include <list>

#include "daemon/commands/requests.hpp"

namespace idslb {

// The commands capture and sync-recording.
class CopyCommands : Pinned {
public:
    CopyCommands(CommandTable& table, EventLoop& loop, const Settings& settings, Copies& copies,
                 Background& background);

private:
    struct FolderSync {
        std::weak_ptr<Copier> copier;  // a reload may replace it meanwhile
        uint64_t rounds_before;
        uint64_t request = 0;  // 0 until the recorder has been asked
    };
    struct Sync {
        std::vector<FolderSync> folders;
        Nanoseconds started;
        Reply reply;
    };

    void capture(const Json& request, const Reply& reply);
    void sync_recording(const Reply& reply);
    bool advance(Sync& sync) const;
    Json describe_recording() const;

    EventLoop& loop_;
    const Settings& settings_;
    Copies& copies_;
    Background& background_;
    std::list<Sync> syncs_;
    EventLoop::Subscription syncing_;
};

}  // namespace idslb
