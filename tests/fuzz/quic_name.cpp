#include "rules/l7/quic_initial.hpp"

using namespace idslb;

// No fuzzer can seal a packet, so the input also stands for the frames of an opened one.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    static QuicOpener opener;
    static HelloAssembly hello;
    const Bytes bytes(data, size);
    QuicOpener::ConnectionId connection{};
    hello.reset();
    opener.open(bytes, connection, hello);
    if (read_quic_frames(bytes, hello)) find_hello_name(hello.start());
    find_google_quic_name(bytes);
    return 0;
}
