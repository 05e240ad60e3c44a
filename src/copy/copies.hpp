#pragma once

#include <functional>

#include "copy/copier.hpp"
#include "record/live_capture.hpp"
#include "record/recorder.hpp"

namespace idslb {

// Everything that takes copies of settled packets: live captures, the recorder and the mirrors.
class Copies : Pinned {
public:
    struct Entry {
        std::optional<MirrorSettings> mirror;  // or else
        std::optional<RecordSettings> record;
        uint32_t folder = 0;  // of the record
        std::shared_ptr<Copier> copier{};
    };

    // `waits`: the recorder waits for its disk, in place of missing packets.
    Copies(const Settings& settings, unsigned rx_cores, uint16_t mtu, bool waits, std::string notes_folder);

    // A change has three steps. The first can be slow, and the job that the second returns can be, so those
    // may run on any thread. Those whose settings are the same go on. `tell_cores` has the RX cores read
    // standing() again, so that no copy falls between an old one and its replacement.
    std::vector<Entry> entries_for(const Settings& settings) const;
    std::function<void()> replace(std::vector<Entry> entries, const Settings& settings,
                                  const std::function<void()>& tell_cores);
    void drop_unstarted(const std::function<void()>& tell_cores);

    Copier& live_copier() { return live_copier_; }
    LiveCapture& live() const { return static_cast<LiveCapture&>(live_copier_.sink()); }
    // The recorder's for each of its folders, and then each mirror's.
    std::vector<Copier*> standing() const;
    Copier* copier_of(const MirrorSettings& mirror) const;  // null if it could not start
    // One for each folder. There are none without [record], and until they have started.
    std::vector<std::shared_ptr<Copier>> recorders() const;
    static Recorder& recorder_of(const Copier& copier) { return static_cast<Recorder&>(copier.sink()); }

    // Whether a NIC must leave these packets to software, so that they are copied.
    bool may_want(const FlowPattern& pattern) const;
    void finish();

private:
    void start_new_ones(const Settings& settings) const;

    unsigned rx_cores_;
    uint16_t mtu_;
    bool waits_;
    std::string notes_folder_;
    uint32_t budget_;
    Copier live_copier_;
    std::vector<Entry> entries_;
};

}  // namespace idslb
