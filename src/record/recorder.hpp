#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "record/archive.hpp"
#include "record/sink.hpp"

namespace idslb {

// Packs the packets for one folder into chunks, which a second thread writes.
class Recorder final : public Sink {
public:
    struct Report {
        uint64_t stored_bytes = 0;
        size_t files = 0;
        std::string problem;  // empty while the disk works
    };

    // `waits`: for the disk, in place of missing packets.
    Recorder(const Settings& settings, const std::string& folder, bool waits);
    ~Recorder() override { Recorder::finish(); }

    void take(const Copy& copy) override;
    void flush() override;
    void finish() override;

    // Any thread may call these. All that was taken before the first is on disk once the second is true.
    uint64_t request_sync() { return ++syncs_asked_; }
    bool has_synced(uint64_t request) const;
    Report report() const;
    const std::string& folder() const { return archive_.folder(); }
    uint64_t cut_off() const { return cut_off_; }

private:
    struct FlowBytes {
        uint64_t tag : 14;
        uint64_t minute : 10;  // when it was last seen
        uint64_t bytes : 40;
    };

    bool is_past_cutoff(const Copy& copy);
    bool start_chunk();
    void submit();
    void write_chunks();
    size_t write(std::span<Chunk* const> chunks);

    Archive archive_;
    IndexKeys keys_;
    bool waits_;
    std::optional<uint64_t> cutoff_;
    std::vector<FlowBytes> flows_;
    std::span<Chunk::Buffer> buffers_;
    std::vector<Chunk> chunks_;
    Chunk* filling_ = nullptr;
    Nanoseconds filling_since_ = 0;
    std::atomic<uint64_t> cut_off_ = 0;
    std::atomic<uint64_t> syncs_asked_ = 0;

    mutable std::mutex lock_;  // for the rest
    std::condition_variable changed_;
    std::vector<Chunk*> free_;
    std::deque<Chunk*> full_;
    uint64_t submitted_ = 0;
    uint64_t written_ = 0;
    std::pair<uint64_t, uint64_t> sync_;  // the last request seen, and `submitted_` then
    Report report_;
    bool finishing_ = false;
    std::thread writer_;
};

}  // namespace idslb
