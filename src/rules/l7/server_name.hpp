#pragma once

#include <array>
#include <string_view>

#include "packet/bytes.hpp"

namespace idslb {

// How a client opened its connection.
struct ClientHello {
    // With `connect`, what the proxy is to carry is yet to come.
    enum Protocol : uint8_t { unknown, tls, http, quic, connect };

    Protocol protocol = unknown;
    bool has_more = false;  // bytes follow the ClientHello
};

class ServerName {
public:
    static constexpr size_t longest = 255;
    enum Status : uint8_t { pending, absent, found };

    explicit ServerName(Status not_found) : status(not_found) {}
    // In lower case, with no trailing dot. Absent if no host could have this name.
    explicit ServerName(std::string_view written);

    std::string_view text() const { return {text_.data(), size_}; }

    Status status;
    ClientHello client_hello;

private:
    std::array<char, longest> text_;
    size_t size_ = 0;
};

inline bool starts_handshake(Bytes records) {
    return !records.empty() && records[0] == 22;
}

// Each takes all that a client has sent so far.
ServerName find_server_name(Bytes tcp_stream);
ServerName find_name_after_upgrade(Bytes tcp_stream);
ServerName find_name_after_connect(Bytes tcp_stream);
ServerName find_tls_name(Bytes records);
ServerName find_hello_name(Bytes handshake);  // with no records around it, as in QUIC
ServerName find_http_name(std::string_view request);
ServerName find_http2_name(Bytes frames);  // those after the preface
ServerName find_google_quic_name(Bytes datagram);

// [user@]host[:port]
ServerName host_of_authority(std::string_view authority);

}  // namespace idslb
