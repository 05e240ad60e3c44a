// The input is a frame, to be unwrapped, stripped and checked for being a duplicate.
#include <cstdlib>

#include "packet/duplicate_filter.hpp"
#include "packet/strip.hpp"
#include "path_agreement.hpp"

using namespace idslb;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    static const Parser parser({.unwrap = UINT32_MAX}, 1, true);
    static const DuplicateFilter filter(DuplicateFilter::usual_window, 1);
    const Bytes frame(data, size);
    if (!both_paths_agree(parser, frame)) std::abort();

    ParsedPacket packet{};
    parser.parse(frame, 0, packet);
    filter.sight(frame, packet, 0);
    std::vector<uint8_t> buffer;
    for (const Strip strip : {Strip{true, false}, Strip{false, true}, Strip{true, true}}) {
        if (stripped(parser, frame, strip, buffer).size() > size) std::abort();
    }
    return 0;
}
