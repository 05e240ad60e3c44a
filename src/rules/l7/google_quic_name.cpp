// The server name in the hello of Google's own QUIC, Q043 to Q046, which is sent in the clear.

#include "packet/byte_reader.hpp"
#include "rules/l7/server_name.hpp"

namespace idslb {

namespace {

bool skip_header(ByteReader& reader) {
    const uint8_t flags = reader.byte();
    const bool long_header = (flags & 0x80) != 0;
    if (!long_header) reader.take(8);
    const std::string_view version = text_of(reader.take(4));
    if (version < "Q043" || version > "Q046" || !version.starts_with("Q04")) return false;
    if (long_header) {
        const unsigned sizes = reader.byte();
        for (const unsigned size : {sizes >> 4, sizes & 0xf}) reader.take(size == 0 ? 0 : size + 3);
    }
    reader.take(long_header ? (flags & 3U) + 1 : std::max(1U, (flags >> 4 & 3U) * 2));  // the packet number
    reader.take(12);                                                                    // a hash
    return true;
}

}  // namespace

ServerName find_google_quic_name(Bytes datagram) {
    const ServerName absent(ServerName::absent);
    ByteReader reader{datagram};
    if (!skip_header(reader)) return absent;
    const uint8_t frame = reader.byte();
    const unsigned offset_size = frame >> 2 & 7U;
    reader.take((frame & 3U) + 1 + (offset_size == 0 ? 0 : offset_size + 1) + ((frame & 0x20) != 0 ? 2 : 0));
    const Bytes start = reader.take(8);
    if ((frame & 0x80) == 0 || !text_of(start).starts_with("CHLO")) return absent;

    // Each entry is a tag, and where its value ends.
    const Bytes entries = reader.take(size_t{8} * le16toh(load<uint16_t>(start, 4)));
    for (size_t at = 0, begin = 0; at < entries.size(); at += 8) {
        const size_t end = le32toh(load<uint32_t>(entries, at + 4));
        if (end < begin || end > reader.rest.size()) break;
        if (be32(entries, at) == 0x534e4900) {  // "SNI"
            ServerName name(text_of(reader.rest.subspan(begin, end - begin)));
            name.client_hello.protocol = ClientHello::quic;
            return name;
        }
        begin = end;
    }
    return absent;
}

}  // namespace idslb
