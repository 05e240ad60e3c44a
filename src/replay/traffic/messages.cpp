#include "replay/traffic/messages.hpp"

#include <fmt/core.h>
#include <openssl/evp.h>
#include <openssl/x509v3.h>
#include <zlib.h>

#include <memory>

#include "base/text.hpp"
#include "packet/byte_reader.hpp"
#include "rules/l7/quic_initial.hpp"

namespace idslb {
namespace {

template <typename Object>
auto owned(Object* object, void (*release)(Object*)) {
    if (object == nullptr) throw std::runtime_error("OpenSSL cannot make what generated traffic needs");
    return std::unique_ptr<Object, void (*)(Object*)>(object, release);
}

// Ed25519, because its keys and signatures follow from a seed.
Data certificate(const std::string& subject, const std::string& issuer, const std::string& other_names) {
    const auto key_of = [](std::string name) {
        name.resize(32);
        return owned(
            EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, bytes_of(name).data(), name.size()),
            EVP_PKEY_free);
    };
    const auto made = owned(X509_new(), X509_free);
    X509* x509 = made.get();
    X509_set_version(x509, X509_VERSION_3);
    ASN1_INTEGER_set_uint64(X509_get_serialNumber(x509),
                            crc32_z(0, bytes_of(subject).data(), subject.size()));
    ASN1_TIME_set_string_X509(X509_getm_notBefore(x509), "20200101000000Z");
    ASN1_TIME_set_string_X509(X509_getm_notAfter(x509), "20450101000000Z");
    for (const auto& [name, common] :
         {std::pair(X509_get_subject_name(x509), subject), {X509_get_issuer_name(x509), issuer}}) {
        for (const auto& [field, text] :
             {std::pair("C", "NL"), {"O", "Example Hosting"}, {"CN", common.c_str()}})
            X509_NAME_add_entry_by_txt(name, field, MBSTRING_ASC, bytes_of(text).data(), -1, -1, 0);
    }
    const bool is_authority = other_names.empty();
    for (const auto& [id, text] :
         {std::pair(NID_basic_constraints, is_authority ? "critical,CA:TRUE" : "critical,CA:FALSE"),
          {NID_ext_key_usage, "serverAuth,clientAuth"},
          {NID_info_access, "OCSP;URI:http://ocsp.ca.example,caIssuers;URI:http://ca.example/issuer.crt"},
          {NID_crl_distribution_points, "URI:http://crl.ca.example/current.crl"},
          {NID_subject_alt_name, is_authority ? "DNS:ca.example" : other_names.c_str()}})
        X509_add_ext(x509, owned(X509V3_EXT_nconf_nid(nullptr, nullptr, id, text), X509_EXTENSION_free).get(),
                     -1);
    X509_set_pubkey(x509, key_of(subject).get());
    if (X509_sign(x509, key_of(issuer).get(), nullptr) <= 0) throw std::runtime_error("OpenSSL cannot sign");
    Data encoded(static_cast<size_t>(i2d_X509(x509, nullptr)));
    uint8_t* out = encoded.data();
    i2d_X509(x509, &out);
    return encoded;
}

Data handshake_message(uint8_t type, Bytes body) {
    return Data{type} + sized(3, body);
}

Data extension(uint16_t type, Bytes body) {
    return number_in(2, type) + sized(2, body);
}

Data words(std::initializer_list<uint16_t> values) {
    Data data;
    for (const uint16_t value : values) append_number(data, value, 2);
    return data;
}

Data hello(Random& random, uint8_t type, Bytes ciphers_and_compression, Bytes extensions) {
    const Data nonces = random_bytes(random, 64);
    return handshake_message(type, Data{3, 3} + Bytes(nonces).first(32) + sized(1, Bytes(nonces).last(32)) +
                                       ciphers_and_compression + sized(2, extensions));
}

Data key_share(Random& random) {
    return words({29}) + sized(2, random_bytes(random, 32));
}

}  // namespace

std::string host_name(uint32_t number) {
    return fmt::format("host{}.site{}.example", number % 97, number % 13);
}

DnsExchange dns_exchange(Random& random, const std::string& name) {
    Data question;
    for (const std::string_view label : split(name, '.')) question = question + sized(1, bytes_of(label));
    question = question + Data{0, 0, 1, 0, 1};
    const Data id = random_bytes(random, 2);
    const Data answer{0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 198, 18, 0, 1};
    return {id + words({0x0100, 1, 0, 0, 0}) + question,
            id + words({0x8180, 1, 1, 0, 0}) + question + answer};
}

Data tls::record(RecordType type, Bytes body) {
    return Data{type, 3, 3} + sized(2, body);
}

Data tls::encrypted(Random& random, size_t size) {
    constexpr size_t longest = 16384;
    Data records;
    for (size_t at = 0; at < size; at += longest)
        records =
            std::move(records) + record(application_data, random_bytes(random, std::min(longest, size - at)));
    return records;
}

Data tls::client_hello(Random& random, const std::string& name, std::string_view protocol) {
    const Data ciphers =
        words({0x1301, 0x1302, 0x1303, 0xc02b, 0xc02f, 0xc02c, 0xc030, 0xcca9, 0xcca8, 0xc013, 0xc014});
    const Data extensions =
        extension(0, sized(2, Data{0} + sized(2, bytes_of(name)))) + extension(23, {}) +
        extension(0xff01, Data{0}) + extension(10, sized(2, words({29, 23, 24}))) +
        extension(11, Data{1, 0}) + extension(35, {}) +
        extension(16, sized(2, sized(1, bytes_of(protocol)))) +
        extension(13, sized(2, words({0x0807, 0x0403, 0x0804, 0x0401, 0x0503, 0x0805, 0x0501}))) +
        extension(51, sized(2, key_share(random))) + extension(45, Data{1, 1}) +
        extension(43, sized(1, words({0x0304, 0x0303})));
    return hello(random, 1, sized(2, ciphers) + Data{1, 0}, extensions);
}

Data tls::server_hello_13(Random& random) {
    const Data extensions = extension(43, words({0x0304})) + extension(51, key_share(random));
    return hello(random, 2, Data{0x13, 1, 0}, extensions);
}

Data tls::server_flight_12(Random& random, const std::string& name) {
    static const Data authority = certificate("Example Issuing CA", "Example Root CA", "");
    const Data leaf =
        certificate(name, "Example Issuing CA",
                    fmt::format("DNS:{0},DNS:www.{0},DNS:static.{0},DNS:api.{0},DNS:mail.{0}", name));
    const Data exchange = random_bytes(random, 96);
    return hello(random, 2, Data{0xc0, 0x2b, 0}, extension(0xff01, Data{0}) + extension(23, {})) +
           handshake_message(11, sized(3, sized(3, leaf) + sized(3, authority))) +
           handshake_message(12, Data{3, 0, 29} + sized(1, Bytes(exchange).first(32)) + words({0x0807}) +
                                     sized(2, Bytes(exchange).last(64))) +
           handshake_message(14, {});
}

Data tls::client_key_exchange(Random& random) {
    return handshake_message(16, sized(1, random_bytes(random, 32)));
}

Data quic_initial(bool from_server, Bytes client_id, Bytes server_id, Bytes hello) {
    constexpr size_t padded_size = 1162;  // makes the datagram that a client must send
    constexpr size_t tag_size = 16;
    Data frames = Data{6, 0} + number_in(2, 0x4000 | hello.size()) + hello;
    if (!from_server) frames.resize(std::max(frames.size(), padded_size));
    Data packet = Data{0xc0, 0, 0, 0, 1} + sized(1, from_server ? client_id : server_id) +
                  sized(1, from_server ? server_id : client_id) + Data{0} +
                  number_in(2, 0x4000 | (1 + frames.size() + tag_size)) + Data{0};
    const size_t header = packet.size();
    packet.resize(header + frames.size() + tag_size);

    const QuicKeys keys = QuicOpener::keys_of(server_id, from_server ? "server in" : "client in");
    const auto cipher = owned(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
    std::array<uint8_t, 32> mask{};
    int size = 0;
    EVP_EncryptInit(cipher.get(), EVP_aes_128_gcm(), keys.key.data(), keys.iv.data());
    EVP_EncryptUpdate(cipher.get(), nullptr, &size, packet.data(), static_cast<int>(header));
    EVP_EncryptUpdate(cipher.get(), &packet[header], &size, frames.data(), static_cast<int>(frames.size()));
    EVP_EncryptFinal(cipher.get(), mask.data(), &size);
    EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_GCM_GET_TAG, tag_size, &packet[header + frames.size()]);
    EVP_EncryptInit(cipher.get(), EVP_aes_128_ecb(), keys.header.data(), nullptr);
    EVP_EncryptUpdate(cipher.get(), mask.data(), &size, &packet[header + 3], 16);
    packet[0] ^= mask[0] & 0x0f;
    packet[header - 1] ^= mask[1];
    return packet;
}

Data html_text(Random& random, size_t size) {
    static const auto vocabulary = split(
        "the of and to in is that for with as on by from at this network service page report data update "
        "customer order price product search account weather market travel news local review <p> </p>\n "
        "<li> </li>\n <div> </div>\n <a href=\"/item\"> </a> <span class=\"note\"> </span> 2026 17 480",
        ' ');
    Data text = Data() + bytes_of("<!DOCTYPE html>\n<html><body>\n");
    while (text.size() < size) {
        text = std::move(text) + bytes_of(vocabulary[random() % vocabulary.size()]);
        text.push_back(' ');
    }
    text.resize(size);
    return text;
}

Data gzipped(Bytes data) {
    constexpr int gzip_wrapper = 16;
    z_stream stream{};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + gzip_wrapper, 8, Z_DEFAULT_STRATEGY) !=
        Z_OK)
        throw std::bad_alloc();
    Data packed(deflateBound(&stream, data.size()));
    stream.next_in = const_cast<uint8_t*>(data.data());
    stream.avail_in = static_cast<uInt>(data.size());
    stream.next_out = packed.data();
    stream.avail_out = static_cast<uInt>(packed.size());
    deflate(&stream, Z_FINISH);
    packed.resize(stream.total_out);
    deflateEnd(&stream);
    return packed;
}

}  // namespace idslb
