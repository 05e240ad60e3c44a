#include "packet/burst_parser.hpp"

#include <utility>

namespace idslb {
namespace {

static_assert(std::endian::native == std::endian::little && offsetof(ParsedPacket, address_fold) == 24 &&
                  offsetof(ParsedPacket, ip_offset) == 26 && offsetof(ParsedPacket, transport_offset) == 28 &&
                  offsetof(ParsedPacket, payload_offset) == 30,
              "results are written in this layout");

template <typename Item, size_t count>
struct VectorOf {
    using Type [[gnu::vector_size(count * sizeof(Item))]] = Item;
};
template <typename Item, size_t count>
using Vector = VectorOf<Item, count>::Type;

template <typename Words, size_t... byte>
[[gnu::always_inline]] inline void swap_bytes(Words& words, std::index_sequence<byte...> /*unused*/) {
    const auto bytes = reinterpret_cast<Vector<uint8_t, sizeof(Words)>>(words);
    words = reinterpret_cast<Words>(__builtin_shufflevector(bytes, bytes, (byte ^ 3)...));
}

// Within each 128 bits, as x86 does it in one instruction: `run` words of each in turn, from one half.
template <size_t run, size_t half, typename Words, size_t... lane>
[[gnu::always_inline]] inline Words interleave(Words first, Words second,
                                               std::index_sequence<lane...> /*unused*/) {
    return __builtin_shufflevector(first, second,
                                   (lane / 4 * 4 + 2 * half + (run == 1 ? lane % 4 / 2 : lane % 2) +
                                    lane / run % 2 * sizeof...(lane))...);
}

// Turns four vectors of one word for each frame into four words in each frame's result.
template <size_t lanes, typename Words>
[[gnu::always_inline]] inline void transpose(const std::array<Words, 4>& words,
                                             std::array<uint32_t, 8>* results, size_t first_word) {
    constexpr auto each = std::make_index_sequence<lanes>();
    const std::array pairs{
        interleave<1, 0>(words[0], words[1], each), interleave<1, 0>(words[2], words[3], each),
        interleave<1, 1>(words[0], words[1], each), interleave<1, 1>(words[2], words[3], each)};
    const std::array rows{
        interleave<2, 0>(pairs[0], pairs[1], each), interleave<2, 1>(pairs[0], pairs[1], each),
        interleave<2, 0>(pairs[2], pairs[3], each), interleave<2, 1>(pairs[2], pairs[3], each)};
#pragma GCC unroll 16
    for (size_t lane = 0; lane < lanes; ++lane)
        std::memcpy(&results[lane][first_word],
                    reinterpret_cast<const uint32_t*>(&rows[lane % 4]) + lane / 4 * 4, 16);
}

template <typename Words, size_t... lane>
[[gnu::always_inline]] inline uint64_t bits_of(const Words& truths, std::index_sequence<lane...> /*unused*/) {
    Words mask = truths & Words{(1U << lane)...};
    if constexpr (sizeof...(lane) == 16) mask |= __builtin_shufflevector(mask, mask, (lane ^ 8)...);
    if constexpr (sizeof...(lane) >= 8) mask |= __builtin_shufflevector(mask, mask, (lane ^ 4)...);
    mask |= __builtin_shufflevector(mask, mask, (lane ^ 2)...);
    mask |= __builtin_shufflevector(mask, mask, (lane ^ 1)...);
    return mask[0];
}

}  // namespace

template <size_t lanes>
BurstParser::Kinds BurstParser::parse_in_lanes(const Parser& parser, size_t count, uint8_t link) {
    using Words = Vector<uint32_t, lanes>;
    using Numbers = Vector<int32_t, lanes>;  // for what is small, as AVX2 compares only with a sign
    using Ports = Vector<uint16_t, 2 * lanes>;
    constexpr auto each = std::make_index_sequence<lanes>();
    constexpr Words none{};
    Kinds kinds{};
    for (size_t first = 0; first < count; first += lanes) {
        std::array<Words, rest> word;
#pragma GCC unroll 16
        for (size_t row = 0; row < word.size(); ++row) {
            std::memcpy(&word[row], &words_[row][first], sizeof(Words));
            if (row != size) swap_bytes(word[row], std::make_index_sequence<4 * lanes>());
        }
        const auto tagged = word[tag] >> 16 == ETHERTYPE_VLAN;
        const auto ipv4 =
            (word[version] >> 8 == (ETHERTYPE_IP << 8 | 0x45)) & ((word[protocols] & 0x3fff0000) == 0);
        const auto ipv6 = word[version] >> 12 == (ETHERTYPE_IPV6 << 4 | 6);
        const Words protocol = ipv6 ? word[protocols] >> 24 : word[protocols] & 0xff;
        const Words ip = tagged ? none + 18 : none + 14;
        const Words transport = ip + (ipv6 ? none + 40 : none + 20);
        const Words end = ipv6 ? transport + (word[lengths] & 0xffff) : ip + (word[lengths] >> 16);

        const auto is_tcp = protocol == +IPPROTO_TCP;
        const Words header = is_tcp ? word[tcp_flags] >> 28 << 2 : none + 8;
        Vector<int16_t, 2 * lanes> is_special{};
        for (const uint16_t port : parser.special_ports_)
            is_special |= reinterpret_cast<Ports>(word[ports]) == port;
        const auto is_udp = (protocol == +IPPROTO_UDP) & (word[udp_length] >> 16 == end - transport) &
                            (reinterpret_cast<Words>(is_special) == 0);
        const Words payload = transport + header;
        const auto plain = (ipv4 | ipv6) & ((is_tcp & (reinterpret_cast<Numbers>(header) >= 20)) | is_udp) &
                           (reinterpret_cast<Numbers>(payload) <= reinterpret_cast<Numbers>(end)) &
                           (reinterpret_cast<Numbers>(end) <= reinterpret_cast<Numbers>(word[size]));
        kinds.plain |= bits_of(reinterpret_cast<Words>(plain), each) << first;
        kinds.ipv6 |= bits_of(reinterpret_cast<Words>(ipv6), each) << first;

        const Words swapped = word[ports] << 16 | word[ports] >> 16;
        const auto reversed = (word[source] > word[destination]) |
                              ((word[source] == word[destination]) & (word[ports] > swapped));
        const Words both = word[source] ^ word[destination];
        transpose<lanes, Words>(
            {reversed ? word[source] : word[destination], reversed ? word[destination] : word[source],
             reversed ? swapped : word[ports],
             protocol | uint32_t{link} << (FlowKey::link_shift - FlowKey::protocol_shift)},
            &results_[first], 0);
        transpose<lanes, Words>({tagged ? word[tag] & static_cast<uint32_t>(parser.vlan_mask_ & 0xfff) : none,
                                 none, ((both ^ both >> 16) & 0xffff) | ip << 16, transport | payload << 16},
                                &results_[first], 4);
        const Words last = ((end - payload) & 0xffff) | (reversed ? none + (1 << 16) : none) |
                           (is_tcp ? word[tcp_flags] >> 16 << 24 : none);
        std::memcpy(&words_[rest][first], &last, sizeof last);
    }
    kinds.plain &= first_bits(count);
    kinds.ipv6 &= kinds.plain;
    return kinds;
}

// The targets must be on the function itself. Inlined into one for AVX-512, its comparisons stay in the form
// of the default target, and GCC carries them out lane by lane.
#ifdef __x86_64__
template __attribute__((target("avx2"))) BurstParser::Kinds BurstParser::parse_in_lanes<8>(const Parser&,
                                                                                           size_t, uint8_t);
template __attribute__((target("avx512f,avx512bw,avx512dq"))) BurstParser::Kinds
BurstParser::parse_in_lanes<16>(const Parser&, size_t, uint8_t);
#endif

BurstParser::Vectors BurstParser::widest() {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) return Vectors::avx512;
    if (__builtin_cpu_supports("avx2")) return Vectors::avx2;
#endif
    return Vectors::bits_128;
}

BurstParser::Kinds BurstParser::parse(const Parser& parser, size_t count, uint8_t link) {
#ifdef __x86_64__
    if (vectors_ == Vectors::avx512) return parse_in_lanes<16>(parser, count, link);
    if (vectors_ == Vectors::avx2) return parse_in_lanes<8>(parser, count, link);
#endif
    return parse_in_lanes<4>(parser, count, link);
}

}  // namespace idslb
