#include "rules/l7/quic_initial.hpp"

// OpenSSL's newer digest calls allocate memory each time.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "packet/byte_reader.hpp"

namespace idslb {

namespace {

using Digest = std::array<uint8_t, SHA256_DIGEST_LENGTH>;
constexpr size_t tag_size = 16;

Digest hmac(Bytes key, std::initializer_list<Bytes> message) {
    const auto pass = [key](uint8_t pad, std::initializer_list<Bytes> parts) {
        std::array<uint8_t, SHA256_CBLOCK> block;
        block.fill(pad);
        for (size_t i = 0; i < key.size(); ++i) block[i] ^= key[i];
        SHA256_CTX state;
        SHA256_Init(&state);
        SHA256_Update(&state, block.data(), block.size());
        for (const Bytes part : parts) SHA256_Update(&state, part.data(), part.size());
        Digest digest;
        SHA256_Final(digest.data(), &state);
        return digest;
    };
    return pass(0x5c, {pass(0x36, message)});
}

// TLS 1.3's HKDF-Expand-Label. The first `size` bytes count.
Digest expand(const Digest& secret, std::string_view prefix, std::string_view label, uint8_t size) {
    const std::array<uint8_t, 3> lengths{0, size, static_cast<uint8_t>(prefix.size() + label.size())};
    return hmac(secret, {lengths, bytes_of(prefix), bytes_of(label), std::array<uint8_t, 2>{0, 1}});
}

}  // namespace

struct QuicOpener::Version {
    uint32_t first;
    uint32_t last;
    std::string_view salt;
    std::string_view prefix = "tls13 quic ";
    uint8_t initial_type = 0;

    QuicKeys keys(Bytes connection, std::string_view side) const {
        const Digest secret = expand(hmac(bytes_of(salt), {connection}), "tls13 ", side, 32);
        return {expand(secret, prefix, "key", 16), expand(secret, prefix, "iv", 12),
                expand(secret, prefix, "hp", 16)};
    }
};

const QuicOpener::Version* QuicOpener::find_version(uint32_t number) {
    using namespace std::string_view_literals;
    static constexpr auto draft_23 =
        "\xc3\xee\xf7\x12\xc7\x2e\xbb\x5a\x11\xa7\xd2\x43\x2b\xb4\x63\x65\xbe\xf9\xf5\x02"sv;
    static constexpr auto versions = std::to_array<Version>({
        {1, 1, "\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a"sv},
        {0x6b3343cf, 0x6b3343cf,
         "\x0d\xed\xe3\xde\xf7\x00\xa6\xdb\x81\x93\x81\xbe\x6e\x26\x9d\xcb\xf9\xbd\x2e\xd9"sv,
         "tls13 quicv2 ", 1},
        {0xff00001d, 0xff000020,
         "\xaf\xbf\xec\x28\x99\x93\xd2\x4c\x9e\x97\x86\xf1\x9c\x61\x11\xe0\x43\x90\xa8\x99"sv},
        {0xff000017, 0xff00001c, draft_23},
        {0xfaceb002, 0xfaceb002, draft_23},  // mvfst
    });
    const auto* found = std::ranges::find_if(
        versions, [number](const Version& each) { return number >= each.first && number <= each.last; });
    return found != versions.end() ? found : nullptr;
}

QuicKeys QuicOpener::keys_of(Bytes connection, std::string_view side) {
    return find_version(1)->keys(connection, side);
}

void QuicOpener::Free::operator()(evp_cipher_ctx_st* context) const {
    EVP_CIPHER_CTX_free(context);
}

QuicOpener::QuicOpener() : masking_(EVP_CIPHER_CTX_new()), sealing_(EVP_CIPHER_CTX_new()) {
    if (!masking_ || !sealing_ ||
        EVP_EncryptInit_ex(masking_.get(), EVP_aes_128_ecb(), nullptr, nullptr, nullptr) != 1 ||
        EVP_DecryptInit_ex(sealing_.get(), EVP_aes_128_gcm(), nullptr, nullptr, nullptr) != 1) {
        throw std::runtime_error("OpenSSL has no AES, which reading QUIC server names needs");
    }
}

std::optional<Bytes> QuicOpener::decrypt(const Version& version, Bytes connection, Bytes packet,
                                         size_t number_offset) {
    if (packet.size() < number_offset + 4 + tag_size || packet.size() > plain_.size()) return std::nullopt;
    const QuicKeys keys = version.keys(connection, "client in");
    int size = 0;
    std::array<uint8_t, 32> mask{};
    EVP_EncryptInit_ex(masking_.get(), nullptr, nullptr, keys.header.data(), nullptr);
    EVP_EncryptUpdate(masking_.get(), mask.data(), &size, &packet[number_offset + 4], 16);

    std::copy_n(packet.begin(), number_offset + 4, plain_.begin());
    plain_[0] ^= mask[0] & 0x0f;
    const size_t number_size = (plain_[0] & 3U) + 1;
    Digest nonce = keys.iv;
    for (size_t i = 0; i < number_size; ++i)
        nonce[12 - number_size + i] ^= plain_[number_offset + i] ^= mask[1 + i];

    const size_t header = number_offset + number_size;
    const Bytes sealed = packet.subspan(header, packet.size() - header - tag_size);
    EVP_CIPHER_CTX* cipher = sealing_.get();
    EVP_DecryptInit_ex(cipher, nullptr, nullptr, keys.key.data(), nonce.data());
    EVP_DecryptUpdate(cipher, nullptr, &size, plain_.data(), static_cast<int>(header));
    EVP_DecryptUpdate(cipher, plain_.data(), &size, sealed.data(), static_cast<int>(sealed.size()));
    EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, tag_size,
                        const_cast<uint8_t*>(packet.last(tag_size).data()));
    if (EVP_DecryptFinal_ex(cipher, mask.data(), &size) != 1) return std::nullopt;
    return Bytes(plain_.data(), sealed.size());
}

QuicOpener::Result QuicOpener::open(Bytes datagram, ConnectionId& first, HelloAssembly& hello) {
    constexpr unsigned max_packets = 4;  // each costs a dozen hashes
    Result result = Result::not_quic;
    ByteReader reader{datagram};
    for (unsigned count = 0; count < max_packets && reader.rest.size() > 7 && (reader.rest[0] & 0x80) != 0;
         ++count) {
        const Bytes packet = reader.rest;
        const Version* version = find_version(be32(packet, 1));
        if (version == nullptr) break;
        const unsigned type = packet[0] >> 4 & 3U;
        const bool is_early_data = type == version->initial_type + 1U;
        if (type != version->initial_type && !is_early_data) break;
        reader.take(5);
        const Bytes destination = reader.take(reader.byte());
        reader.take(reader.byte());                              // source id
        if (!is_early_data) reader.take(reader.quic_integer());  // token
        const uint64_t size = reader.quic_integer();
        const size_t number_offset = packet.size() - reader.rest.size();
        reader.take(size);
        if (!reader.good || destination.size() > first.bytes.size()) break;
        if (is_early_data) {  // it may have overtaken the Initial
            result = std::max(result, Result::early_data);
            continue;
        }

        const Bytes whole = packet.first(number_offset + size);
        auto frames = first.size != 0
                          ? decrypt(*version, {first.bytes.data(), first.size}, whole, number_offset)
                          : std::nullopt;
        if (!frames) {  // the first packet, or the first after a Retry
            frames = decrypt(*version, destination, whole, number_offset);
            if (!frames) continue;
            first.size = static_cast<uint8_t>(std::ranges::copy(destination, first.bytes.begin()).out -
                                              first.bytes.begin());
            hello.reset();
        }
        if (!read_quic_frames(*frames, hello)) return Result::unreadable;
        result = Result::opened;
    }
    return result;
}

bool read_quic_frames(Bytes frames, HelloAssembly& hello) {
    enum : uint8_t { padding, ping, ack, ack_with_ecn, crypto = 6, close = 0x1c };
    ByteReader reader{frames};
    while (!reader.rest.empty()) {
        const uint64_t type = reader.quic_integer();
        if (type == crypto) {
            const uint64_t offset = reader.quic_integer();
            if (!hello.add(offset, reader.take(reader.quic_integer()))) return false;
        } else if (type == ack || type == ack_with_ecn) {
            reader.quic_integer();
            reader.quic_integer();
            for (uint64_t left = 2 * reader.quic_integer() + (type == ack ? 1 : 4); left != 0 && reader.good;
                 --left)
                reader.quic_integer();
        } else if (type != padding && type != ping) {
            return type == close;
        }
    }
    return reader.good;
}

}  // namespace idslb
