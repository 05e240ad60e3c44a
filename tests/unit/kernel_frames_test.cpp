// What a kernel interface needs done to its frames.
#include <gtest/gtest.h>

#include <numeric>

#include "balance/interface_mtu.hpp"
#include "balance/queue_filter.hpp"
#include "frames.hpp"
#include "packet/checksum.hpp"
#include "packet/super_packet.hpp"

#include <pcap/bpf.h>  // after the kernel's header, which has the same macros

namespace idslb::kernel_frame_tests {

using frames::Chance;
using frames::Data;
using frames::operator+;

uint32_t sum_of(Bytes bytes, uint32_t sum = 0) {
    for (size_t at = 0; at < bytes.size(); ++at) sum += bytes[at] << (at % 2 == 0 ? 8 : 0);
    return sum % 0xffff;
}

uint32_t pseudo_header_of(const Data& frame, const ParsedPacket& layer) {
    const Bytes ip = Bytes(frame).subspan(layer.ip_offset);
    return sum_of(layer.key.is_ipv6() ? ip.subspan(8, 32) : ip.subspan(12, 8),
                  layer.key.protocol() + frame.size() - layer.transport_offset);
}

Data random_bytes(Chance& chance, size_t size) {
    Data data(size);
    for (uint8_t& byte : data) byte = static_cast<uint8_t>(chance.below(256));
    return data;
}

// As a sender's kernel leaves it.
OffloadHeader leave_to_the_nic(Data& frame, uint16_t segment_size) {
    const ParsedPacket inner = frames::parse(frame);
    const uint16_t field = inner.key.is_tcp() ? 16 : 6;
    put_be16(frame, inner.transport_offset + field, pseudo_header_of(frame, inner));
    return {OffloadHeader::needs_checksum,
            inner.key.is_tcp() ? OffloadHeader::tcp_ipv4 : OffloadHeader::udp,
            0,
            segment_size,
            inner.transport_offset,
            field};
}

std::vector<Data> cut(const Data& frame, const OffloadHeader& offload) {
    std::vector<Data> segments;
    for (auto segmenter = Segmenter::of(frame, offload); segmenter && !segmenter->is_done();) {
        Data& segment = segments.emplace_back(segmenter->longest_frame());
        segment.resize(segmenter->write_next(segment.data()));
    }
    return segments;
}

void expect_sound_layers(const Data& segment) {
    for (uint8_t depth = 0; depth <= frames::parse(segment).key.depth(); ++depth) {
        ParsedPacket layer;
        Parser({}, 1, true).parse_outer(segment, 0, depth, layer);
        const Bytes ip = Bytes(segment).subspan(layer.ip_offset);
        EXPECT_EQ(layer.key.is_ipv6() ? be16(ip, 4) + 40 : be16(ip, 2), ip.size());
        EXPECT_EQ(layer.key.is_ipv6() ? 0 : sum_of(ip.first(20)), 0);
        if (!layer.key.is_tcp_or_udp()) continue;
        EXPECT_EQ(layer.payload_offset + layer.payload_length, segment.size());
        EXPECT_EQ(sum_of(Bytes(segment).subspan(layer.transport_offset), pseudo_header_of(segment, layer)),
                  0);
    }
}

TEST(Checksum, AgreesWithAddingUpBytes) {
    Chance chance;
    for (size_t size = 0; size < 200; ++size) {
        const Data data = random_bytes(chance, size);
        EXPECT_EQ((internet_checksum(data, 7) + sum_of(data, 7)) % 0xffff, 0) << size;
    }
}

TEST(Checksum, OfSctpIsACrc) {
    Data frame(2 + 32);  // RFC 3720, B.4, has the CRC of 32 zeros
    finish_checksum(frame,
                    {.flags = OffloadHeader::needs_checksum, .checksum_start = 2, .checksum_offset = 8});
    EXPECT_EQ(be32(frame, 10), 0xaa36918a);
}

TEST(Checksum, IsFinishedRightlyWhateverTheSenderLeftInItsPlace) {
    Chance chance;
    for (int round = 0; round < 200; ++round) {
        const Data payload = random_bytes(chance, 200);
        const bool is_tcp = chance.below(2) == 0;
        const bool is_tunnelled = round % 2 == 0;
        Data packet = frames::ip(chance.version(), 1, 2, is_tcp ? 6 : 17,
                                 is_tcp ? frames::segment(3, 4, 0x10) + payload : frames::udp(3, 4, payload));
        if (is_tunnelled) packet = frames::tunnel(0, packet, chance.version());
        Data frame = frames::link_layer(chance.below(3), packet);
        OffloadHeader offload = leave_to_the_nic(frame, 100);
        put_be16(frame, offload.checksum_start + offload.checksum_offset, chance.below(0x10000));
        if (is_tcp && !is_tunnelled) offload.checksum_start += chance.below(100);

        std::vector<Data> sent = cut(frame, offload);
        ASSERT_EQ(sent.size(), 2) << round;
        finish_checksum(sent.emplace_back(frame), offload);
        ASSERT_TRUE(std::ranges::equal(Bytes(sent.back()).last(200), payload)) << round;
        for (const Data& each : sent) {
            const ParsedPacket inner = frames::parse(each);
            ASSERT_EQ(sum_of(Bytes(each).subspan(inner.transport_offset), pseudo_header_of(each, inner)), 0)
                << round;
        }
    }
}

TEST(Checksum, KeepsTheSendersSumUnderASourceRouteAndIsThenNotCalledGood) {
    for (const uint8_t segments_left : {0, 1}) {
        const Data routing = Data{6, 2, 0, segments_left, 0, 0, 0, 0} + Data(16, 9);
        Data frame =
            frames::frame(frames::ip(6, 1, 2, 43, routing + frames::segment(3, 4, 0x10) + Data(200)));
        const OffloadHeader offload = leave_to_the_nic(frame, 100);
        const size_t field = size_t{offload.checksum_start} + offload.checksum_offset;
        const uint16_t by_addresses = be16(frame, field);
        put_be16(frame, field, 77);
        EXPECT_EQ(Segmenter::of(frame, offload).value().has_good_checksums(), segments_left == 0);
        finish_checksum(frame, offload);
        EXPECT_EQ(
            sum_of(Bytes(frame).subspan(offload.checksum_start), segments_left == 0 ? by_addresses : 77), 0);
    }
}

TEST(Segmenter, GivesTheFramesThatAWireWouldCarry) {
    Chance chance;
    for (int round = 0; round < 600; ++round) {
        const Data payload = random_bytes(chance, 1 + chance.below(3000));
        const bool is_tcp = chance.below(2) == 0;
        Data packet = frames::ip(chance.version(), 1, 2, is_tcp ? 6 : 17,
                                 is_tcp ? frames::segment(3, 4, 0x99) + payload : frames::udp(3, 4, payload));
        constexpr std::array tunnels{0, 4, 5, 7};
        if (round % 2 == 0) packet = frames::tunnel(tunnels[chance.below(4)], packet, chance.version());
        Data frame = frames::link_layer(chance.below(3), packet);
        ParsedPacket outer;
        Parser({}, 1, true).parse_outer(frame, 0, 0, outer);
        if (outer.key.protocol() == 17) frame[outer.transport_offset + 7] = 1;  // it has a checksum
        const auto size = static_cast<uint16_t>(100 + chance.below(1400));

        OffloadHeader offload = leave_to_the_nic(frame, size);
        const bool has_classic_ecn = is_tcp && round % 3 != 0;
        if (has_classic_ecn) offload.segmentation |= OffloadHeader::with_ecn;

        Data joined;
        for (const Data& segment : cut(frame, offload)) {
            const ParsedPacket inner = frames::parse(segment);
            ASSERT_EQ(inner.key, frames::parse(frame).key) << round;
            ASSERT_EQ(inner.payload_length, std::min<size_t>(size, payload.size() - joined.size())) << round;
            expect_sound_layers(segment);
            const bool is_last = joined.size() + size >= payload.size();
            if (is_tcp) {
                ASSERT_EQ(be32(segment, inner.transport_offset + 4U), 1 + joined.size());
                ASSERT_EQ(inner.tcp_flags,
                          0x10 | (joined.empty() || !has_classic_ecn ? 0x80 : 0) | (is_last ? 0x09 : 0));
            }
            joined.insert(joined.end(), segment.begin() + inner.payload_offset, segment.end());
        }
        ASSERT_EQ(joined, payload) << round;
    }
}

TEST(Joiner, JoinsOnlyWhatIsCutIntoTheSameFramesAgain) {
    Chance chance;
    size_t saved = 0;
    for (int round = 0; round < 600; ++round) {
        Data frame = frames::frame(
            frames::ip(chance.version(), 1, 2, 6,
                       frames::segment(3, 4, 0x18) + random_bytes(chance, 100 + chance.below(1500))));
        std::vector<Data> segments = cut(frame, leave_to_the_nic(frame, 100));
        const size_t odd = chance.below(segments.size());
        const size_t checksum = frames::parse(frame).transport_offset + size_t{16};
        if (round % 3 == 0) segments.erase(segments.begin() + static_cast<long>(odd));  // as by a drop
        if (round % 3 == 1) segments[odd][chance.below(checksum)] ^= 1 << chance.below(8);

        for (size_t first = 0, end = 1; first < segments.size(); first = end++) {
            Joiner joiner;
            if (!joiner.start(segments[first])) continue;
            while (end < segments.size() && joiner.add(segments[end])) ++end;
            const OffloadHeader offload = joiner.finish();
            Data joined(joiner.headers().begin(), joiner.headers().end());
            for (size_t i = first; i < end; ++i)
                joined.insert(joined.end(), segments[i].begin() + offload.header_length, segments[i].end());
            std::vector<Data> again = cut(joined, offload);
            ASSERT_EQ(again.size(), end - first) << round;
            for (size_t i = first; i < end; ++i) {
                for (const size_t at : {size_t{24}, checksum}) {  // the damage has spoilt these
                    if (i == odd && round % 3 == 1) std::copy_n(&segments[i][at], 2, &again[i - first][at]);
                }
                ASSERT_EQ(again[i - first], segments[i]) << round;
            }
            saved += end - first - 1;
        }
    }
    EXPECT_GT(saved, 3000);
}

TEST(QueueFilter, GivesEachFrameToOneQueueAndAPlainOneToItsOwner) {
    Chance chance;
    for (const auto& [cores, queues] : {std::pair<uint8_t, uint16_t>(2, 2), {3, 3}, {8, 8}, {11, 8}}) {
        std::vector<uint8_t> threads(cores);
        std::iota(threads.begin(), threads.end(), 0);
        const Ownership ownership(threads, queues == 3 ? 64 : Ownership::max_period);
        for (int round = 0; round < 300; ++round) {
            const Data whole = frames::frame(frames::ip(chance.version(), chance.below(1 << 24),
                                                        chance.below(1 << 24), 17, frames::udp(1, 2)));
            const Data frame = round % 2 == 0 ? whole : chance.damaged(whole);
            const auto size = static_cast<unsigned>(frame.size());
            std::vector<uint16_t> takers;
            for (uint16_t queue = 0; queue < queues; ++queue) {
                const auto code = queue_filter(ownership, queue, queues);
                if (bpf_filter(reinterpret_cast<const bpf_insn*>(code.data()), frame.data(), size, size) != 0)
                    takers.push_back(queue);
            }
            ASSERT_EQ(takers.size(), 1) << round;
            ASSERT_TRUE(frame != whole ||
                        takers[0] == ownership.owner(frames::parse(frame).address_fold) % queues);
        }
    }
}

TEST(InterfaceMtu, TheUsualOnesGetRoomForTwoTagsAndSixLabels) {
    for (const uint32_t mtu : {1450, 1460, 1500, 1508, 8896 + 4, 9000, 9001})
        EXPECT_GE(with_room_for_tags(mtu), mtu + 32) << mtu;
    EXPECT_EQ(with_room_for_tags(1500), 1536);
}

TEST(InterfaceMtu, NoneGrowsFromOneStartToTheNext) {
    for (uint32_t mtu = 68; mtu <= 65536; ++mtu) {
        const uint32_t raised = with_room_for_tags(mtu);
        ASSERT_EQ(with_room_for_tags(raised), raised) << mtu;
        ASSERT_TRUE(mtus_match(mtu, raised) && mtus_match(raised, mtu)) << mtu;
    }
    EXPECT_FALSE(mtus_match(1460, 1500));
}

}  // namespace idslb::kernel_frame_tests
