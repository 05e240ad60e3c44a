#include "base/time_text.hpp"
#include "packet/byte_reader.hpp"
#include "record/block_index.hpp"

using namespace idslb;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    static IndexKeys keys({});
    IndexEntry entry;
    Bytes bytes(data, size);
    parse_time(text_of(bytes), UINT64_MAX / 2);
    keys.file({bytes, 0, 0, 0, ""}, entry);
    pcapng::read_header(bytes);
    pcapng::read_packet(bytes);
    while (!pcapng::take_block(bytes).empty()) {
    }
    return 0;
}
