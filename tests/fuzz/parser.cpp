// The input is a frame; cut at each 0xfe 0xfe, it is also a series of frames for the fragment tracker.
#include <algorithm>
#include <cstdlib>

#include "packet/fragment_tracker.hpp"
#include "path_agreement.hpp"

using namespace idslb;

namespace {

ParsedPacket parse_both_ways(const Parser& parser, Bytes frame) {
    if (!both_paths_agree(parser, frame)) std::abort();
    ParsedPacket packet{};
    parser.parse(frame, 0, packet);
    return packet;
}

struct Holder final : FragmentTracker::Listener {
    Bytes frame(uint32_t slot) override { return frames.at(slot); }
    ParsedPacket& parsed(uint32_t slot) override { return packets.at(slot); }
    void release(uint32_t /*slot*/, bool /*matched*/) override { --held; }

    std::array<std::vector<uint8_t>, 4> frames;
    std::array<ParsedPacket, 4> packets{};
    int held = 0;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    static const Parser parser({}, 1, true);
    parse_both_ways(parser, {data, size});

    Holder holder;
    FragmentTracker tracker(4, 10, holder);
    constexpr std::array<uint8_t, 2> separator{0xfe, 0xfe};
    for (Bytes rest(data, size); !rest.empty();) {
        const auto cut = std::ranges::search(rest, separator);
        std::vector<uint8_t> frame(rest.begin(), cut.begin());
        rest = {cut.end(), rest.end()};
        const ParsedPacket packet = parse_both_ways(parser, frame);
        if (!packet.has(ParsedPacket::fragmented)) continue;
        const uint32_t slot = tracker.reserve();
        holder.frames.at(slot) = std::move(frame);
        holder.packets.at(slot) = packet;
        ++holder.held;
        tracker.add(slot, parser, 0);
    }
    tracker.expire(10);
    if (holder.held != 0) std::abort();
    return 0;
}
