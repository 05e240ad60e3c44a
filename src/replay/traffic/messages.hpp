#pragma once

#include <string>

#include "replay/traffic/data.hpp"

namespace idslb {

// What generated flows say. The same state of `random` gives the same bytes.

std::string host_name(uint32_t number);

struct DnsExchange {
    Data query;
    Data response;
};
DnsExchange dns_exchange(Random& random, const std::string& name);

namespace tls {

enum RecordType : uint8_t { change_cipher = 20, handshake = 22, application_data = 23, heartbeat = 24 };

Data record(RecordType type, Bytes body);
Data encrypted(Random& random, size_t size);  // in records of up to 16 KiB

// Handshake messages, without their record.
Data client_hello(Random& random, const std::string& name, std::string_view protocol);
Data server_hello_13(Random& random);
Data server_flight_12(Random& random, const std::string& name);  // with a signed chain of two certificates
Data client_key_exchange(Random& random);

}  // namespace tls

// A sealed Initial packet of version 1, which carries `hello`.
Data quic_initial(bool from_server, Bytes client_id, Bytes server_id, Bytes hello);

Data html_text(Random& random, size_t size);
Data gzipped(Bytes data);

}  // namespace idslb
