#include "record/pcapng.hpp"

#include "packet/byte_reader.hpp"

namespace idslb::pcapng {

namespace {

enum BlockType : uint32_t {
    interface_block = 1,
    packet_block = 6,
    section_block = 0x0a0d0d0a,
    padding_block = 0x80001d5b
};
enum Option : uint16_t {
    end_of_options = 0,
    comment = 1,
    interface_name = 2,
    user_application = 4,
    packet_id = 5,
    time_resolution = 9
};
constexpr uint32_t byte_order = 0x1a2b3c4d;

struct Writer {
    uint8_t* at;

    template <typename... Values>
    void put(Values... values) {
        ((std::memcpy(at, &values, sizeof values), at += sizeof values), ...);
    }
    void put_padded(Bytes bytes) {
        std::memset(at + padded(bytes.size()) - (bytes.empty() ? 0 : 4), 0, bytes.empty() ? 0 : 4);
        std::copy(bytes.begin(), bytes.end(), at);
        at += padded(bytes.size());
    }
    void put_option(Option code, Bytes value) {
        put(code, static_cast<uint16_t>(value.size()));
        put_padded(value);
    }
    void finish_block(uint8_t* start) {
        const auto size = static_cast<uint32_t>(at - start + 8);
        put(uint32_t{end_of_options}, size);
        std::memcpy(start + 4, &size, sizeof size);
    }
};

Bytes find_option(Bytes block, size_t offset, Option wanted) {
    while (offset + 8 <= block.size()) {
        const size_t size = load<uint16_t>(block, offset + 2);
        if (offset + 8 + size > block.size()) break;
        if (load<uint16_t>(block, offset) == wanted) return block.subspan(offset + 4, size);
        offset += 4 + padded(size);
    }
    return {};
}

}  // namespace

std::string signature(const std::string& appliance, unsigned version) {
    return "dpdk-ids-lb recording " + std::to_string(version) + " of " + appliance;
}

std::vector<uint8_t> write_header(const Header& header) {
    constexpr size_t max_text = 255;
    std::vector<uint8_t> bytes((header.ports.size() + 1) * (max_text + 48));
    Writer writer{bytes.data()};
    writer.put(section_block, uint32_t{0}, byte_order, uint16_t{1}, uint16_t{0}, int64_t{-1});
    writer.put_option(user_application, bytes_of(header.application.substr(0, max_text)));
    writer.finish_block(bytes.data());
    for (const std::string& port : header.ports) {
        uint8_t* start = writer.at;
        writer.put(interface_block, uint32_t{0}, uint16_t{1}, uint16_t{0}, uint32_t{262144});  // Ethernet
        writer.put_option(interface_name, bytes_of(port.substr(0, max_text)));
        writer.put_option(time_resolution, std::array<uint8_t, 1>{9});
        writer.finish_block(start);
    }
    bytes.resize(writer.at - bytes.data());
    return bytes;
}

std::optional<Header> read_header(Bytes bytes) {
    Bytes rest = bytes;
    const Bytes section = take_block(rest);
    if (section.size() < 28 || load<uint32_t>(section, 0) != section_block ||
        load<uint32_t>(section, 8) != byte_order)
        return std::nullopt;
    Header header{std::string(text_of(find_option(section, 24, user_application))), {}, 0};
    for (Bytes block = take_block(rest); !block.empty() && load<uint32_t>(block, 0) != packet_block;
         block = take_block(rest)) {
        header.size = bytes.size() - rest.size();
        if (load<uint32_t>(block, 0) != interface_block) break;
        header.ports.emplace_back(text_of(find_option(block, 16, interface_name)));
    }
    return header.ports.empty() ? std::nullopt : std::optional(header);
}

void write_packet(const Packet& packet, uint8_t* out) {
    const auto length = static_cast<uint32_t>(packet.frame.size());
    Writer writer{out};
    writer.put(packet_block, uint32_t{0}, packet.port, static_cast<uint32_t>(packet.time >> 32),
               static_cast<uint32_t>(packet.time), length, length);
    writer.put_padded(packet.frame);
    writer.put(packet_id, uint16_t{8}, packet.arrival);
    writer.put_option(comment, bytes_of(packet.outcome));
    writer.finish_block(out);
}

size_t pad(uint8_t* start, size_t size) {
    if (size % alignment == 0) return size;
    const auto length = static_cast<uint32_t>((size + 12 + alignment - 1) / alignment * alignment - size);
    std::memset(start + size, 0, length);
    Writer{start + size}.put(padding_block, length);
    Writer{start + size + length - 4}.put(length);
    return size + length;
}

Bytes take_block(Bytes& bytes) {
    const size_t size = bytes.size() >= 12 ? load<uint32_t>(bytes, 4) : 0;
    if (size < 12 || size % 4 != 0 || size > bytes.size() || load<uint32_t>(bytes, size - 4) != size)
        return {};
    const Bytes block = bytes.first(size);
    bytes = bytes.subspan(size);
    return block;
}

std::optional<Packet> read_packet(Bytes block) {
    if (block.size() < 32 || load<uint32_t>(block, 0) != packet_block ||
        load<uint32_t>(block, 20) > block.size() - 32)
        return std::nullopt;
    const Bytes frame = block.subspan(28, load<uint32_t>(block, 20));
    const Nanoseconds time = uint64_t{load<uint32_t>(block, 12)} << 32 | load<uint32_t>(block, 16);
    const Bytes id = find_option(block, 28 + padded(frame.size()), packet_id);
    return Packet{frame, time, id.size() == 8 ? load<uint64_t>(id, 0) : time, load<uint32_t>(block, 8),
                  text_of(find_option(block, 28 + padded(frame.size()), comment))};
}

}  // namespace idslb::pcapng
