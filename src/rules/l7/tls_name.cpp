// The server name in a TLS ClientHello.

#include <algorithm>

#include "packet/byte_reader.hpp"
#include "rules/l7/server_name.hpp"

namespace idslb {

namespace {

constexpr size_t record_header = 5;

// Reads handshake bytes, stepping over record headers. Past the end, or a bad header, it reads zeros.
class Cursor {
public:
    Cursor(Bytes bytes, bool in_records) : rest_(bytes), left_in_record_(in_records ? 0 : SIZE_MAX) {}

    size_t position() const { return position_; }
    bool is_good() const { return !starved_ && !broken_; }
    bool has_more() const { return !rest_.empty(); }
    ServerName failure() const { return ServerName(broken_ ? ServerName::absent : ServerName::pending); }

    size_t number(size_t size) {
        std::array<uint8_t, 3> digits{};
        read(size, digits.data() + digits.size() - size);
        return size_t{digits[0]} << 16 | size_t{digits[1]} << 8 | digits[2];
    }

    void read(size_t size, uint8_t* into = nullptr) {
        while (size != 0 && is_good()) {
            if (left_in_record_ == 0) {
                enter_record();
                continue;
            }
            const size_t step = std::min({size, left_in_record_, rest_.size()});
            starved_ = step == 0;
            if (into != nullptr) into = std::copy_n(rest_.begin(), step, into);
            rest_ = rest_.subspan(step);
            left_in_record_ -= step;
            position_ += step;
            size -= step;
        }
    }

private:
    void enter_record() {
        broken_ = (!rest_.empty() && rest_[0] != 22) || (rest_.size() > 1 && rest_[1] != 3);
        starved_ = rest_.size() < record_header;
        if (!is_good()) return;
        left_in_record_ = be16(rest_, 3);
        rest_ = rest_.subspan(record_header);
    }

    Bytes rest_;
    size_t left_in_record_;
    size_t position_ = 0;
    bool starved_ = false;
    bool broken_ = false;
};

ServerName read_extensions(Cursor cursor, size_t end) {
    constexpr size_t version_and_random = 34;
    cursor.read(version_and_random);
    for (const size_t size_of_length : {1, 2, 1})
        cursor.read(cursor.number(size_of_length));  // session, ciphers, compression
    const size_t extensions = cursor.number(2);
    end = std::min(end, cursor.position() + extensions);
    while (cursor.is_good() && cursor.position() + 4 <= end) {
        const size_t type = cursor.number(2);
        const size_t size = cursor.number(2);
        if (cursor.position() + size > end) break;
        if (type != 0) {
            cursor.read(size);
            continue;
        }
        cursor.read(2);  // the length of a list that has one entry
        const bool is_host_name = cursor.number(1) == 0;
        const size_t length = cursor.number(2);
        if (!is_host_name || length + 5 > size || length > ServerName::longest) break;
        std::array<uint8_t, ServerName::longest> name;
        cursor.read(length, name.data());
        return ServerName(text_of({name.data(), length}));
    }
    return ServerName(ServerName::absent);
}

// Waits for the whole message, so that Suricata has seen it too by the time a rule acts.
ServerName read_hello(Cursor cursor, ClientHello::Protocol protocol) {
    const bool is_client_hello = cursor.number(1) == 1;
    if (cursor.is_good() && !is_client_hello) return ServerName(ServerName::absent);
    const size_t size = cursor.number(3);
    const Cursor body = cursor;
    cursor.read(size);
    if (!cursor.is_good()) return cursor.failure();
    ServerName name = read_extensions(body, cursor.position());
    name.client_hello = {protocol, cursor.has_more()};
    return name;
}

}  // namespace

ServerName find_tls_name(Bytes records) {
    return read_hello({records, true}, ClientHello::tls);
}

ServerName find_hello_name(Bytes handshake) {
    return read_hello({handshake, false}, ClientHello::quic);
}

}  // namespace idslb
