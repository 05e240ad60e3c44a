// The :authority of the first request on a cleartext HTTP/2 connection.

#include "packet/byte_reader.hpp"
#include "rules/l7/server_name.hpp"

namespace idslb {

namespace {

using Text = std::array<char, ServerName::longest>;

// HPACK's Huffman code is canonical, so the symbols of each length, in order, define it.
// Longer codes stand for nothing that a host can hold.
std::string_view decode_huffman(Bytes coded, Text& text) {
    using namespace std::string_view_literals;
    static constexpr std::array by_length{""sv,
                                          ""sv,
                                          ""sv,
                                          ""sv,
                                          "012aceiost"sv,
                                          " %-./3456789=A_bdfghlmnpru"sv,
                                          ":BCDEFGHIJKLMNOPQRSTUVWYjkqvwxyz"sv,
                                          "&*,;XZ"sv,
                                          ""sv,
                                          "!\"()?"sv,
                                          "'+|"sv,
                                          "#>"sv,
                                          "\0$@[]~"sv};
    size_t size = 0;
    size_t length = 0;
    size_t rank = 0;  // among the codes of this length
    for (size_t bit = 0; bit < coded.size() * 8; ++bit) {
        if (length == by_length.size() || size == text.size()) return {};
        rank = rank << 1 | (coded[bit / 8] >> (7 - bit % 8) & 1U);
        if (const std::string_view symbols = by_length[length++]; rank < symbols.size()) {
            text[size++] = symbols[rank];
            length = rank = 0;
        } else {
            rank -= symbols.size();
        }
    }
    return {text.data(), size};
}

uint64_t read_integer(ByteReader& reader, uint8_t first, unsigned bits) {
    const unsigned most = (1U << bits) - 1;
    uint64_t value = first & most;
    for (unsigned shift = 0, more = value == most ? 1 : 0; more != 0 && shift < 35; shift += 7) {
        const uint8_t next = reader.byte();
        value += uint64_t{next & 0x7fU} << shift;
        more = next >> 7;
    }
    return value;
}

std::string_view read_string(ByteReader& reader, Text& text) {
    const uint8_t first = reader.byte();
    const Bytes bytes = reader.take(read_integer(reader, first, 7));
    return (first & 0x80) != 0 ? decode_huffman(bytes, text) : text_of(bytes);
}

// The first block has no earlier one to refer to, so its host is spelt out.
ServerName read_header_block(ByteReader block) {
    constexpr uint64_t authority = 1, host = 38;
    while (!block.rest.empty()) {
        const uint8_t first = block.byte();
        const bool has_literal = first < 0x20 || first >> 6 == 1;
        const uint64_t index = read_integer(block, first,
                                            first >= 0x80   ? 7
                                            : first >= 0x40 ? 6
                                            : first >= 0x20 ? 5
                                                            : 4);
        if (!has_literal) continue;
        Text text;
        const std::string_view field = index == 0 ? read_string(block, text) : "";
        const bool wanted = index == authority || index == host || field == ":authority" || field == "host";
        if (const std::string_view value = read_string(block, text); wanted) return host_of_authority(value);
    }
    return ServerName(ServerName::absent);
}

}  // namespace

ServerName find_http2_name(Bytes frames) {
    constexpr uint8_t headers = 1, padded = 0x08, has_priority = 0x20;
    for (ByteReader reader{frames}; reader.rest.size() >= 9;) {
        const Bytes header = reader.take(9);
        ByteReader body{reader.take(be32(header, 0) >> 8)};
        if (!reader.good || header[3] != headers) continue;
        body.take(((header[4] & padded) != 0 ? 1 : 0) + ((header[4] & has_priority) != 0 ? 5 : 0));
        return read_header_block(body);
    }
    return ServerName(ServerName::pending);
}

}  // namespace idslb
