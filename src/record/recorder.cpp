#include "record/recorder.hpp"

#include <sys/mman.h>

#include "base/log.hpp"

namespace idslb {

namespace {

constexpr size_t chunk_count = 128;
constexpr size_t chunks_a_write = 16;
constexpr size_t counted_flows = 1 << 21;

bool opens_a_connection(const IndexKeys& keys, Bytes frame) {
    uint8_t flags = 0;
    keys.for_each_layer(frame, [&flags](const ParsedPacket& layer) { flags = layer.tcp_flags; });
    return tcp::is_syn(flags);
}

}  // namespace

Recorder::Recorder(const Settings& settings, const std::string& folder, bool waits)
    : archive_(settings, folder),
      keys_(settings.balance.tunnels),
      waits_(waits),
      cutoff_(settings.record->flow_cutoff),
      flows_(cutoff_ ? counted_flows : 0) {
    constexpr size_t size = chunk_count * sizeof(Chunk::Buffer);
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    madvise(memory, size, MADV_HUGEPAGE);
    buffers_ = {static_cast<Chunk::Buffer*>(memory), chunk_count};
    for (Chunk::Buffer& buffer : buffers_) chunks_.push_back({buffer.data()});
    for (Chunk& chunk : chunks_) free_.push_back(&chunk);
    writer_ = std::thread([this] { write_chunks(); });
}

// Flows that share a slot take it from each other, and so get more than their share, never less.
bool Recorder::is_past_cutoff(const Copy& copy) {
    FlowBytes& flow = flows_[copy.flow_hash % counted_flows];
    const uint32_t tag = (copy.pair_hash ^ copy.flow_hash >> 21) & 0x3fff;
    const uint64_t minute = copy.packet.time / (60 * second);
    const uint64_t idle_minutes =
        (minute - flow.minute + 1) & 0x3ff;  // plus one: packets settle out of order
    if (flow.tag != tag || idle_minutes > 6 ||
        (flow.bytes >= *cutoff_ && opens_a_connection(keys_, copy.packet.frame)))
        flow = {tag, 0, 0};
    flow.minute = minute & 0x3ff;
    if (flow.bytes >= *cutoff_) return true;
    flow.bytes += copy.packet.frame.size();
    return false;
}

void Recorder::take(const Copy& copy) {
    if (cutoff_ && is_past_cutoff(copy)) {
        ++cut_off_;
        return;
    }
    const size_t size = pcapng::size_of(copy.packet);
    constexpr size_t room = IndexEntry::max_bytes - 12;  // the least padding
    if (filling_ != nullptr && filling_->entry.length + size > room) submit();
    if (filling_ == nullptr && !start_chunk()) {
        ++missed;
        return;
    }
    pcapng::write_packet(copy.packet, filling_->bytes + filling_->entry.length);
    keys_.file(copy.packet, filling_->entry);
    filling_->entry.length += size;
    ++filling_->packets;
}

bool Recorder::start_chunk() {
    std::unique_lock guard(lock_);
    changed_.wait(guard, [this] { return !free_.empty() || !waits_; });
    if (free_.empty()) return false;
    filling_ = free_.back();
    free_.pop_back();
    *filling_ = {filling_->bytes};
    filling_since_ = monotonic_time();
    return true;
}

void Recorder::submit() {
    filling_->entry.length = pcapng::pad(filling_->bytes, filling_->entry.length);
    const std::scoped_lock guard(lock_);
    full_.push_back(std::exchange(filling_, nullptr));
    ++submitted_;
    changed_.notify_all();
}

void Recorder::flush() {
    const uint64_t asked = syncs_asked_;
    if (filling_ != nullptr && (asked != sync_.first || monotonic_time() - filling_since_ > second)) submit();
    if (asked == sync_.first) return;
    const std::scoped_lock guard(lock_);
    sync_ = {asked, submitted_};
}

bool Recorder::has_synced(uint64_t request) const {
    const std::scoped_lock guard(lock_);
    return sync_.first >= request && written_ >= sync_.second;
}

Recorder::Report Recorder::report() const {
    const std::scoped_lock guard(lock_);
    return report_;
}

void Recorder::finish() {
    if (!writer_.joinable()) return;
    if (filling_ != nullptr) submit();
    {
        const std::scoped_lock guard(lock_);
        finishing_ = true;
    }
    changed_.notify_all();
    writer_.join();
    munmap(buffers_.data(), buffers_.size_bytes());
}

// Returns how many are dealt with. A failure and the recovery are each logged once.
size_t Recorder::write(std::span<Chunk* const> chunks) {
    std::string problem;
    size_t count = chunks.size();
    try {
        count = archive_.append(chunks);
    } catch (const std::exception& error) {
        problem = fmt::format("the recorder cannot write: {} in {}", error.what(), folder());
    }
    for (const Chunk* chunk : chunks.first(count)) (problem.empty() ? packets : missed) += chunk->packets;
    if (problem.empty() != report_.problem.empty())
        log::warning("{}", problem.empty() ? "the recorder writes again in " + folder() : problem);
    const std::scoped_lock guard(lock_);
    report_.problem = problem;
    return count;
}

void Recorder::write_chunks() {
    pthread_setname_np(pthread_self(), "idslb-disk");
    try {
        archive_.adopt_earlier_files();
    } catch (const std::exception& error) {
        log::warning("{}", error.what());
    }
    for (std::vector<Chunk*> batch;;) {
        archive_.apply_limits();
        batch.resize(batch.empty() ? 0 : write(batch));

        std::unique_lock guard(lock_);
        free_.insert(free_.end(), batch.begin(), batch.end());
        full_.erase(full_.begin(), full_.begin() + std::ssize(batch));
        written_ += batch.size();
        report_.stored_bytes = archive_.bytes();
        report_.files = archive_.files();
        changed_.notify_all();
        changed_.wait_for(guard, std::chrono::milliseconds(250),
                          [this] { return !full_.empty() || finishing_; });
        if (full_.empty() && finishing_) return;
        batch.assign(full_.begin(),
                     full_.begin() + static_cast<std::ptrdiff_t>(std::min(full_.size(), chunks_a_write)));
    }
}

}  // namespace idslb
