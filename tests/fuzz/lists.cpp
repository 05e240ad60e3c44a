#include "base/error.hpp"
#include "rules/list_file.hpp"
#include "rules/simple_filter.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string text(data, data + size);
    idslb::patterns_of_filter(text);
    const std::vector<std::string> names{"dst_ip", "ip_prefix", "ioc_value", "2"};
    for (const idslb::ListFields& fields : {idslb::ListFields{}, {names, size % 2 == 0}}) {
        for (const bool of_addresses : {true, false}) {
            try {
                if (of_addresses) idslb::parse_address_list(text, "list", fields);
                if (!of_addresses) idslb::parse_name_list(text, "list", fields);
            } catch (const idslb::InputError&) {
                continue;  // the one way to refuse
            }
        }
    }
    return 0;
}
