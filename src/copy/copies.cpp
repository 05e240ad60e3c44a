#include "copy/copies.hpp"

#include "copy/mirror.hpp"
#include "rules/simple_filter.hpp"

namespace idslb {

Copies::Copies(const Settings& settings, unsigned rx_cores, uint16_t mtu, bool replay,
               const std::string& notes_folder) {
    const TunnelSettings& tunnels = settings.balance.tunnels;
    const auto add = [&](std::string name, auto sink, const Selection& selection) {
        auto* added = sink.get();
        copiers_.emplace_back(std::move(name), std::move(sink), selection, tunnels, rx_cores);
        if (selection.include_bypassed)
            filters_.push_back(selection.filter ? std::optional(Filter(selection.filter)) : std::nullopt);
        return added;
    };
    std::vector<std::string> ports;
    std::ranges::transform(settings.ports, std::back_inserter(ports), &PortSettings::name);
    live_ =
        static_cast<LiveCapture*>(&copiers_
                                       .emplace_back("a live capture", std::make_unique<LiveCapture>(ports),
                                                     Selection(), tunnels, rx_cores, budget::live_capture)
                                       .sink());
    if (settings.record)
        recorder_ =
            add("the recorder", std::make_unique<Recorder>(settings, replay), settings.record->selection);
    for (const MirrorSettings& mirror : settings.mirrors)
        add("mirror \"" + mirror.name + "\"", std::make_unique<Mirror>(mirror, mtu, notes_folder),
            mirror.selection);
}

bool Copies::wants(const FlowName& flow) const {
    return std::ranges::any_of(
        filters_, [&flow](const auto& filter) { return !filter || filter->matches(FilterInput(flow)); });
}

bool Copies::may_want(const FlowPattern& pattern) const {
    return std::ranges::any_of(filters_, [&pattern](const auto& filter) {
        const auto patterns = filter ? patterns_of_filter(filter->text()) : std::nullopt;
        return !patterns || std::ranges::any_of(*patterns, [&pattern](const FlowPattern& wanted) {
            return wanted.intersect(pattern).has_value();
        });
    });
}

void Copies::finish() {
    for (Copier& copier : copiers_) copier.finish();
}

}  // namespace idslb
