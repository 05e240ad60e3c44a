#include <cstdlib>

#include "plain_frame_agreement.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    plain_frame plain{};
    if (size > UINT16_MAX || !read_plain_frame(data, static_cast<uint32_t>(size), &plain)) return 0;
    if (!idslb::agrees_with_parser(plain, {data, size})) std::abort();
    return 0;
}
