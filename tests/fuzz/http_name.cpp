#include <string>

#include "packet/byte_reader.hpp"
#include "rules/l7/server_name.hpp"

using namespace idslb;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    for (const char* start : {"", "GET / HTTP/1.1\r\nHost:", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "EHLO a\r\n",
                              "CONNECT a:1 HTTP/1.1\r\n"}) {
        const std::string stream = start + std::string(data, data + size);
        find_server_name(bytes_of(stream));
        find_name_after_connect(bytes_of(stream));
    }
    return 0;
}
