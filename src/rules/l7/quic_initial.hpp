#pragma once

#include <memory>
#include <optional>

#include "rules/l7/assembly.hpp"
#include "rules/l7/server_name.hpp"

struct evp_cipher_ctx_st;

namespace idslb {

// With post-quantum key shares a ClientHello is about 2 KiB.
using HelloAssembly = Assembly<16384>;

// What protects one side's Initial packets. Only the first bytes of each count: 16, 12 and 16.
struct QuicKeys {
    std::array<uint8_t, 32> key, iv, header;
};

// Opens a client's QUIC Initial packets, whose keys anyone can derive (RFC 9001, section 5.2).
// For one thread.
class QuicOpener {
public:
    enum class Result : uint8_t { not_quic, early_data, opened, unreadable };

    // The client's first choice. Its later Initials keep the keys, even once they bear the server's id.
    struct ConnectionId {
        uint8_t size;
        std::array<uint8_t, 20> bytes;
    };

    QuicOpener();

    // For version 1. `side` is "client in" or "server in".
    static QuicKeys keys_of(Bytes connection, std::string_view side);

    // Adds the datagram's CRYPTO frames to `hello`. `first` has size 0 until a packet has been opened.
    Result open(Bytes datagram, ConnectionId& first, HelloAssembly& hello);

private:
    struct Free {
        void operator()(evp_cipher_ctx_st* context) const;
    };
    struct Version;

    static const Version* find_version(uint32_t number);
    std::optional<Bytes> decrypt(const Version& version, Bytes connection, Bytes packet,
                                 size_t number_offset);

    std::unique_ptr<evp_cipher_ctx_st, Free> masking_;
    std::unique_ptr<evp_cipher_ctx_st, Free> sealing_;
    std::array<uint8_t, 16384> plain_{};
};

// The same for the frames of one opened packet. False if they are malformed or contradict `hello`.
bool read_quic_frames(Bytes frames, HelloAssembly& hello);

}  // namespace idslb
