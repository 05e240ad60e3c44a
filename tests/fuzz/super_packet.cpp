// The first bytes are an offload header, and the rest is a frame.
#include "packet/super_packet.hpp"

#include <cstdlib>
#include <vector>

using namespace idslb;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    if (size < sizeof(OffloadHeader)) return 0;
    const auto offload = load<OffloadHeader>({data, size}, 0);
    std::vector<uint8_t> frame(data + sizeof offload, data + size);
    Joiner joiner;
    bool is_joining = false;
    auto segmenter = Segmenter::of(frame, offload);
    for (int left = 64; left != 0 && segmenter && !segmenter->is_done(); --left) {
        std::vector<uint8_t> segment(segmenter->longest_frame());
        segment.resize(segmenter->write_next(segment.data()));
        is_joining = (is_joining && joiner.add(segment)) || joiner.start(segment);
    }
    if (is_joining && joiner.finish().header_length != joiner.headers().size()) std::abort();
    finish_checksum(frame, offload);
    return 0;
}
