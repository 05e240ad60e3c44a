#include "base/error.hpp"
#include "rules/list_file.hpp"
#include "rules/simple_filter.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string text(data, data + size);
    idslb::patterns_of_filter(text);
    try {
        if (size % 2 == 0) idslb::parse_address_list(text, "list");
        idslb::parse_name_list(text, "list");
    } catch (const idslb::InputError&) {
        return 0;  // the one way to refuse
    }
    return 0;
}
