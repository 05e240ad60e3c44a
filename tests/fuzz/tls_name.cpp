#include <cstdlib>

#include "rules/l7/server_name.hpp"

using namespace idslb;

// More bytes may settle a name, but never change one that was settled.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const Bytes bytes(data, size);
    for (const auto find : {find_tls_name, find_hello_name}) {
        const ServerName early = find(bytes.first(size / 2));
        const ServerName late = find(bytes);
        if (early.status != ServerName::pending &&
            (early.status != late.status || early.text() != late.text()))
            std::abort();
    }
    return 0;
}
