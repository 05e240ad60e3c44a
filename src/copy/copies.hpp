#pragma once

#include "copy/copier.hpp"
#include "record/live_capture.hpp"
#include "record/recorder.hpp"
#include "rules/static_nic_rules.hpp"

namespace idslb {

// Everything that takes copies of settled packets: live captures, the recorder and the mirrors.
class Copies : Pinned {
public:
    Copies(const Settings& settings, unsigned rx_cores, uint16_t mtu, bool replay,
           const std::string& notes_folder);

    std::deque<Copier>& all() { return copiers_; }  // in the order above
    LiveCapture& live() const { return *live_; }
    Recorder* recorder() const { return recorder_; }  // null without [record]

    // Whether a NIC must leave these packets to software, so that they are copied.
    bool wants(const FlowName& flow) const;
    bool may_want(const FlowPattern& pattern) const;

    void finish();

private:
    std::deque<Copier> copiers_;
    LiveCapture* live_;
    Recorder* recorder_ = nullptr;
    std::vector<std::optional<Filter>> filters_;  // an empty one is for everything
};

}  // namespace idslb
