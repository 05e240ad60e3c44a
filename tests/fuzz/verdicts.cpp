#include <fmt/core.h>
#include <zlib.h>

#include "base/text.hpp"
#include "flow/stored/verdict_book.hpp"
#include "flow/stored/verdict_file.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using namespace idslb;
    const std::string text(data, data + size);
    parse_verdicts(text);
    // The fuzzer would never get past the checksums.
    std::string checked;
    for (const std::string_view line : split(text, '\n'))
        checked += fmt::format("{:08x} {}\n",
                               crc32_z(0, reinterpret_cast<const Bytef*>(line.data()), line.size()), line);
    const std::vector<StoredVerdict> verdicts = parse_verdicts(checked).verdicts;
    if (parse_verdicts(format_verdicts(verdicts, true)).verdicts != verdicts) abort();

    VerdictBook book(std::make_shared<EarlierVerdicts>(verdicts, FlowTimeouts(), 0, 1), 1);
    for (const StoredVerdict& verdict : verdicts) {
        if (book.earlier()->find(verdict.name, 0) == nullptr) abort();
    }
    book.expire(UINT64_MAX);
    if (book.size() != 0) abort();
    return 0;
}
