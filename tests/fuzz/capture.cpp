// The input is a pcapng file.
#include <cstdlib>
#include <memory>

#include "base/error.hpp"
#include "packet/capture/link_types.hpp"
#include "packet/capture/pcapng_reader.hpp"

using namespace idslb;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    if (size == 0) return 0;
    std::vector<uint8_t> content(data, data + size);
    const std::unique_ptr<FILE, int (*)(FILE*)> file(fmemopen(content.data(), size, "r"), fclose);
    PcapngReader reader(file.get());
    std::vector<uint8_t> buffer;
    try {
        while (const auto packet = reader.next()) {
            // A copy of its own size, so that ASan sees a read past its end.
            const std::vector<uint8_t> bytes(packet->frame.bytes.begin(), packet->frame.bytes.end());
            const auto frame = as_ethernet(packet->link_type, bytes, buffer);
            if (frame && frame->size() > bytes.size() + 14) std::abort();
        }
    } catch (const InputError&) {
        return 0;  // the one way to refuse
    }
    return 0;
}
