#pragma once

#include <vector>

#include "packet/parser.hpp"

namespace idslb {

// Frames in memory, to be played any number of times as new flows.
//
// Copy k adds k to the last 16 bits of the greater address and takes k from the lesser, in one's
// complement. So every checksum stays valid, in tunnels and fragments too, and hosts keep their /16.
class PacketLoop {
public:
    static constexpr uint32_t distinct_copies = 65535;
    static constexpr size_t max_bytes = size_t{8} << 30;

    // Throws InputError for a file that is empty, too large or no capture.
    static PacketLoop of_capture(const std::string& path);

    // A frame with a lag is sent so many loops after its copy began, so that flows can outlast a loop.
    void add(Bytes frame, bool is_attack = false, unsigned lag = 0);

    size_t size() const { return frames_.size(); }
    size_t longest_frame() const { return longest_; }
    bool is_attack(size_t index) const { return frames_[index].is_attack; }

    unsigned lag(size_t index) const { return frames_[index].lag; }
    unsigned longest_lag() const { return longest_lag_; }

    // Returns the length.
    size_t write(size_t index, uint32_t copy, uint8_t* out) const {
        const Frame& frame = frames_[index];
        std::memcpy(out, &bytes_[frame.offset], frame.length);
        for (unsigned pair = 0; copy != 0 && pair < frame.pairs; ++pair) {
            shift(frame.offset, out, frame.words[pair][0], distinct_copies - copy);
            shift(frame.offset, out, frame.words[pair][1], copy);
        }
        return frame.length;
    }

private:
    struct Frame {
        uint64_t offset;
        uint16_t length;
        uint8_t pairs : 7;
        bool is_attack : 1;
        uint8_t lag;
        std::array<std::array<uint16_t, 2>, 3>
            words;  // for each IP header: the lesser address's, the greater's
    };

    void shift(size_t frame, uint8_t* out, size_t at, uint32_t by) const {
        const uint32_t sum = be16(bytes_, frame + at) + by;
        const uint16_t word = htobe16(static_cast<uint16_t>(sum + (sum >> 16)));
        std::memcpy(out + at, &word, sizeof word);
    }
    static void note_addresses(Frame& frame, Bytes bytes, size_t ip_offset);

    Parser parser_{{.unwrap = UINT32_MAX}, 0, true};
    std::vector<uint8_t> bytes_;
    std::vector<Frame> frames_;
    size_t longest_ = 0;
    unsigned longest_lag_ = 0;
};

// A place on a loop that loops for ever, with several copies side by side.
struct Cursor {
    uint32_t side_by_side = 1;
    uint32_t first_copy = 0;  // of this loop
    uint32_t period = PacketLoop::distinct_copies;
    size_t frame = 0;
    uint32_t lane = 0;

    uint64_t loop = 0;            // since the run began
    uint64_t loops = UINT32_MAX;  // that start a copy; later ones finish those

    // Returns the length.
    size_t write_next(const PacketLoop& packet_loop, uint8_t* out, bool& is_attack) {
        uint32_t copy = lane == 0 ? first_copy : (first_copy + lane) % period;
        if (packet_loop.longest_lag() != 0) {
            while (loop - packet_loop.lag(frame) >= loops) advance(packet_loop);
            copy = (first_copy + lane + (period - side_by_side % period) * packet_loop.lag(frame)) % period;
        }
        is_attack = packet_loop.is_attack(frame);
        const size_t length = packet_loop.write(frame, copy, out);
        advance(packet_loop);
        return length;
    }

    // Goes to the start of a loop, with copies that no earlier run has used.
    void restart(const PacketLoop& packet_loop, uint64_t new_loops) {
        while (frame != 0 || lane != 0) advance(packet_loop);
        loop = 0;
        loops = new_loops;
    }

    void advance(const PacketLoop& packet_loop) {
        if (++lane < side_by_side) return;
        lane = 0;
        if (++frame < packet_loop.size()) return;
        frame = 0;
        first_copy = (first_copy + side_by_side) % period;
        if (++loop == loops + packet_loop.longest_lag()) loop = 0;
    }
};

}  // namespace idslb
