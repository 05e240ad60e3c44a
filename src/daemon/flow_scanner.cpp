#include "daemon/flow_scanner.hpp"

namespace idslb {

FlowName ScannedFlow::name() const {
    FlowName name{flow.key, {}};
    if (flow.key.is_ipv6()) std::memcpy(&name.ipv6, &extra->ipv6, sizeof name.ipv6);
    return name;
}

void FlowScanner::require_room() const {
    constexpr size_t max_scans = 256;
    if (scans_.size() >= max_scans)
        throw std::runtime_error("too many commands are going through the flows. Try again later");
}

void FlowScanner::start(Scan scan) {
    scans_.push_back({std::move(scan)});
    if (!working_) working_ = loop_.every(50 * microsecond, [this] { work(); });
}

void FlowScanner::stop() {
    working_.reset();
    scans_.clear();
}

// One slice of one scan. They take turns.
void FlowScanner::work() {
    constexpr Nanoseconds slice = 5 * millisecond;
    Progress& progress = scans_.front();
    if (advance(progress, monotonic_time() + slice)) {
        const Progress finished = std::move(progress);
        scans_.pop_front();
        if (scans_.empty()) working_.reset();
        if (finished.scan.done) finished.scan.done(finished.changed);
        return;
    }
    const auto is_in_turn = [](const Progress& each) { return each.scan.in_turn; };
    const auto other = std::find_if_not(std::next(scans_.begin()), scans_.end(), is_in_turn);
    if (!progress.scan.in_turn) {
        scans_.splice(scans_.end(), scans_, scans_.begin());
    } else if (other != scans_.end()) {
        scans_.splice(scans_.begin(), scans_, other);
    }
}

// Returns whether the scan is over.
bool FlowScanner::advance(Progress& progress, Nanoseconds deadline) {
    constexpr size_t batch_size = 2048;
    constexpr FlowId between_clock_reads = 32;
    const Datapath::FlowsView view = datapath_.view_flows(progress.core);
    std::vector<std::pair<FlowId, FlowKey>> batch;
    const auto flush = [&] {
        datapath_.change_flows(progress.core, [&](FlowStateMachine& flows) {
            for (const auto& [id, key] : batch) {
                const Flow& flow = (*view.table)[id];
                progress.changed +=
                    FlowTable::is_live(flow) && flow.key == key && progress.scan.change(flows, id) ? 1 : 0;
            }
        });
        batch.clear();
    };
    for (FlowId& id = progress.next; id < view.end; ++id) {
        if (id % between_clock_reads == between_clock_reads - 1 && monotonic_time() > deadline) break;
        const Flow flow = (*view.table)[id];
        if (!FlowTable::is_live(flow)) continue;
        const auto idle =
            static_cast<uint16_t>(std::max<int16_t>(0, static_cast<int16_t>(view.clock - flow.last_seen)));
        const bool has_its_worker = flow.state == FlowState::inspected && flow.generation() != 0 &&
                                    flow.generation() == view.generations[flow.slot];
        if (progress.scan.visit({flow, &view.table->extra(id), idle, has_its_worker, progress.core, id}))
            batch.emplace_back(id, flow.key);
        if (batch.size() == batch_size) flush();
    }
    if (!batch.empty()) flush();
    if (progress.next < view.end) return false;
    progress.next = 0;
    return ++progress.core == datapath_.rx_count();
}

}  // namespace idslb
