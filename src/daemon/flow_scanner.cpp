#include "daemon/flow_scanner.hpp"

#include <bit>

namespace idslb {
namespace {

constexpr size_t changes_at_once = 2048;

// Reads memory that an RX core may be writing, so that the core needs no lock and copies nothing. Each word
// is read once, and whole. Words can be of different moments, which the callers allow for.
template <typename Entry>
__attribute__((no_sanitize("thread"))) void read_while_written(const Entry& entry, Entry& copy) {
    using Word = uint32_t;
    static_assert(sizeof(Entry) % sizeof(Word) == 0 && alignof(Entry) >= alignof(Word));
    const auto* from = reinterpret_cast<const volatile Word*>(&entry);
    std::array<Word, sizeof(Entry) / sizeof(Word)> words;
    for (size_t word = 0; word < words.size(); ++word) words[word] = from[word];
    copy = std::bit_cast<Entry>(words);
}

// False if there is no flow. One that took the entry meanwhile is newer than the scan, and is left out.
bool copy_entry(const FlowTable& table, FlowId id, Flow& flow, FlowExtra& extra) {
    read_while_written(table[id], flow);
    if (!FlowTable::is_live(flow)) return false;
    read_while_written(table.extra(id), extra);
    FlowKey key_afterwards;
    read_while_written(table[id].key, key_afterwards);
    return key_afterwards == flow.key;
}

}  // namespace

FlowName ScannedFlow::name() const {
    FlowName name{flow.key, {}};
    if (flow.key.is_ipv6()) std::memcpy(&name.ipv6, &extra->ipv6, sizeof name.ipv6);
    return name;
}

FlowScanner::Tables FlowScanner::tables_of(Datapath& datapath) {
    return {datapath.rx_count(), std::bind_front(&Datapath::view_flows, &datapath),
            std::bind_front(&Datapath::change_flows, &datapath)};
}

void FlowScanner::require_room() const {
    constexpr size_t max_scans = 256;
    size_t scans = 0;
    for (const Pass& pass : passes_) scans += pass.members.size();
    if (scans >= max_scans)
        throw std::runtime_error("too many commands are going through the flows. Try again later");
}

void FlowScanner::start(Scan scan) {
    const auto is_waiting = [](const Pass& pass) { return pass.in_turn && !pass.has_begun; };
    auto pass = scan.in_turn ? std::ranges::find_if(passes_, is_waiting) : passes_.end();
    if (pass == passes_.end()) pass = passes_.insert(passes_.end(), {.members = {}, .in_turn = scan.in_turn});
    pass->members.push_back({std::move(scan)});
    if (!working_) working_ = loop_.every(50 * microsecond, [this] { work(); });
}

void FlowScanner::stop() {
    working_.reset();
    passes_.clear();
}

// One slice of one pass.
void FlowScanner::work() {
    constexpr Nanoseconds slice = 5 * millisecond;
    if (!advance(passes_.front(), monotonic_time() + slice)) return take_turns();
    const Pass finished = std::move(passes_.front());
    passes_.pop_front();
    if (passes_.empty()) working_.reset();
    for (const Member& member : finished.members) {
        if (member.scan.done) member.scan.done(member.changed);
    }
}

// Lets another pass have the next slice. One that is in turn never overtakes another that is.
void FlowScanner::take_turns() {
    if (!passes_.front().in_turn) return passes_.splice(passes_.end(), passes_, passes_.begin());
    const auto other = std::ranges::find(passes_, false, &Pass::in_turn);
    if (other != passes_.end()) passes_.splice(passes_.begin(), passes_, other);
}

// Returns whether the pass is over.
bool FlowScanner::advance(Pass& pass, Nanoseconds deadline) {
    constexpr FlowId between_clock_reads = 32;
    pass.has_begun = true;
    const Datapath::FlowsView view = tables_.view(pass.core);
    std::vector<Change> changes;
    FlowExtra extra{};
    ScannedFlow scanned{
        .flow = {}, .extra = &extra, .idle_seconds = 0, .has_its_worker = false, .core = pass.core, .id = 0};
    const Flow& flow = scanned.flow;
    for (FlowId& id = pass.next; id < view.end; ++id) {
        if (id % between_clock_reads == between_clock_reads - 1 && monotonic_time() > deadline) break;
        if (!copy_entry(*view.table, id, scanned.flow, extra)) continue;
        scanned.id = id;
        scanned.idle_seconds =
            static_cast<uint16_t>(std::max<int16_t>(0, static_cast<int16_t>(view.clock - flow.last_seen)));
        scanned.has_its_worker = flow.state == FlowState::inspected && flow.generation() != 0 &&
                                 flow.generation() == view.generations[flow.slot];
        scanned.is_about_to_change = false;
        for (Member& member : pass.members) {
            if (!member.scan.visit(scanned)) continue;
            scanned.is_about_to_change = true;
            changes.push_back({&member, id, scanned.name()});
            if (changes.size() == changes_at_once) apply(pass.core, *view.table, changes);
        }
    }
    if (!changes.empty()) apply(pass.core, *view.table, changes);
    if (pass.next < view.end) return false;
    pass.next = 0;
    ++pass.core;
    return pass.core == tables_.cores;
}

// The core checks each flow's name again, so a stale or torn copy can change no other flow.
void FlowScanner::apply(unsigned core, const FlowTable& table, std::vector<Change>& changes) const {
    tables_.change(core, [&](FlowStateMachine& flows) {
        for (const auto& [member, id, name] : changes) {
            if (!FlowTable::is_live(table[id])) continue;
            if (!table.is(id, name.key, name.ipv6)) continue;
            if (member->scan.change(flows, id)) ++member->changed;
        }
    });
    changes.clear();
}

}  // namespace idslb
