#include "packet/community_id.hpp"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include "packet/data.hpp"

namespace idslb {

std::optional<std::string> community_id(const FlowName& flow, uint16_t seed) {
    const FlowKey& key = flow.key;
    if (!key.is_tcp_or_udp() && key.protocol() != IPPROTO_SCTP) return std::nullopt;
    Data input = number_in(2, seed);
    for (unsigned end = 0; end < 2; ++end) {
        if (!key.is_ipv6()) append_number(input, key.ipv4(end), 4);
        for (unsigned half = 0; key.is_ipv6() && half < 2; ++half)
            append_number(input, flow.ipv6[end][half], 8);
    }
    append_number(input, uint64_t{key.protocol()} << 8, 2);
    for (unsigned end = 0; end < 2; ++end) append_number(input, key.port(end), 2);

    std::array<uint8_t, SHA_DIGEST_LENGTH> digest{};
    SHA1(input.data(), input.size(), digest.data());
    std::array<uint8_t, 32> text{};
    const int size = EVP_EncodeBlock(text.data(), digest.data(), digest.size());
    return "1:" + std::string(text.begin(), text.begin() + size);
}

}  // namespace idslb
