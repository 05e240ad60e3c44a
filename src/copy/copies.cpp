#include "copy/copies.hpp"

#include "balance/memory_plan.hpp"
#include "base/error.hpp"
#include "copy/mirror.hpp"

namespace idslb {

Copies::Copies(const Settings& settings, unsigned rx_cores, uint16_t mtu, bool waits,
               std::string notes_folder)
    : rx_cores_(rx_cores),
      mtu_(mtu),
      waits_(waits),
      notes_folder_(std::move(notes_folder)),
      budget_(MemoryPlan::copiers_budget(settings)),
      live_copier_("a live capture", {}, settings.balance.tunnels, rx_cores, budget::live_capture) {
    std::vector<std::string> ports;
    std::ranges::transform(settings.ports, std::back_inserter(ports), &PortSettings::name);
    live_copier_.start(std::make_unique<LiveCapture>(ports));
    replace(entries_for(settings), settings, [] {})();
}

// New ones share what the others leave of the budget.
std::vector<Copies::Entry> Copies::entries_for(const Settings& settings) const {
    constexpr uint32_t least_quota = 512;
    std::vector<Entry> entries;
    const RecordSettings record = settings.record.value_or(RecordSettings());
    const auto folders = static_cast<uint32_t>(record.folders.size());
    entries.reserve(folders);
    for (uint32_t folder = 0; folder < folders; ++folder) entries.push_back({std::nullopt, record, folder});
    for (const MirrorSettings& mirror : settings.mirrors) entries.push_back({mirror, std::nullopt});
    uint32_t left = budget_;
    uint32_t added = 0;
    for (Entry& entry : entries) {
        const auto same = std::ranges::find_if(entries_, [&entry](const Entry& old) {
            return old.mirror == entry.mirror && old.record == entry.record && old.folder == entry.folder;
        });
        if (same != entries_.end()) entry = *same;
        left -= entry.copier ? entry.copier->quota() + budget::copier_in_hand : 0;
        added += entry.copier ? 0 : 1;
    }
    const uint32_t share = left / std::max(added, 1U);
    for (Entry& entry : entries) {
        if (entry.copier) continue;
        if (share < least_quota + budget::copier_in_hand)
            throw InputError(
                "the packet buffers that were reserved at the start do not suffice for so many more mirrors "
                "and folders. Restart the appliance");
        const std::string name = entry.mirror   ? "mirror \"" + entry.mirror->name + "\""
                                 : folders == 1 ? "the recorder"
                                                : "the recorder in " + record.folders[entry.folder];
        entry.copier = std::make_shared<Copier>(
            name, entry.mirror ? entry.mirror->selection : record.selection, settings.balance.tunnels,
            rx_cores_, std::min(budget::copier, std::bit_floor(share - budget::copier_in_hand)),
            Copier::Share{entry.folder, entry.mirror ? 1 : folders});
    }
    return entries;
}

std::function<void()> Copies::replace(std::vector<Entry> entries, const Settings& settings,
                                      const std::function<void()>& tell_cores) {
    auto earlier = std::make_shared<std::vector<Entry>>(std::exchange(entries_, std::move(entries)));
    tell_cores();
    return [this, earlier, settings] {
        earlier->clear();  // waits for their disks, and frees their folders and devices
        start_new_ones(settings);
    };
}

// The recorder starts in all its folders or in none, so that it never has a part of the traffic in silence.
void Copies::start_new_ones(const Settings& settings) const {
    std::vector<std::unique_ptr<Sink>> recorders;
    for (const Entry& entry : entries_) {
        if (entry.record && !entry.copier->has_started())
            recorders.push_back(
                std::make_unique<Recorder>(settings, entry.record->folders[entry.folder], waits_));
    }
    for (const Entry& entry : entries_) {
        if (entry.copier->has_started()) continue;
        entry.copier->start(entry.mirror ? std::make_unique<Mirror>(*entry.mirror, settings.balance.tunnels,
                                                                    mtu_, notes_folder_)
                                         : std::move(recorders[entry.folder]));
    }
}

void Copies::drop_unstarted(const std::function<void()>& tell_cores) {
    const std::vector<Entry> earlier = entries_;  // until the cores have let go of them
    if (std::erase_if(entries_, [](const Entry& entry) { return !entry.copier->has_started(); }) != 0)
        tell_cores();
}

std::vector<Copier*> Copies::standing() const {
    std::vector<Copier*> copiers(entries_.size());
    std::ranges::transform(entries_, copiers.begin(), [](const Entry& entry) { return entry.copier.get(); });
    return copiers;
}

Copier* Copies::copier_of(const MirrorSettings& mirror) const {
    const auto found =
        std::ranges::find_if(entries_, [&mirror](const Entry& entry) { return entry.mirror == mirror; });
    return found != entries_.end() && found->copier->has_started() ? found->copier.get() : nullptr;
}

std::vector<std::shared_ptr<Copier>> Copies::recorders() const {
    std::vector<std::shared_ptr<Copier>> copiers;
    for (const Entry& entry : entries_) {
        if (entry.record && entry.copier->has_started()) copiers.push_back(entry.copier);
    }
    return copiers;
}

bool Copies::may_want(const FlowPattern& pattern) const {
    return std::ranges::any_of(entries_,
                               [&pattern](const Entry& entry) { return entry.copier->may_need(pattern); });
}

void Copies::finish() {
    live_copier_.finish();
    for (const Entry& entry : entries_) entry.copier->finish();
}

}  // namespace idslb
