// Connections that start in the clear and then turn to TLS.

#include <utility>

#include "packet/byte_reader.hpp"
#include "rules/l7/server_name.hpp"
#include "rules/text_lines.hpp"

namespace idslb {
namespace {

constexpr unsigned max_messages = 12;  // before the ClientHello

ServerName pending_if(bool may_come) {
    return ServerName(may_come ? ServerName::pending : ServerName::absent);
}

// Of SMTP, POP3, IMAP or FTP.
constexpr auto opening_commands =
    std::to_array<std::string_view>({"starttls", "stls", "auth", "ehlo", "helo", "lhlo", "capa", "capability",
                                     "id",       "feat", "noop", "opts", "syst", "help", "host", "clnt",
                                     "lang",     "rset", "user", "apop", "utf8", "mail", "vrfy", "xclient"});
// After these the session does its work in the clear, and later rules must not be kept waiting.
constexpr auto working_commands =
    std::to_array<std::string_view>({"pass", "login", "rcpt", "retr", "stor", "select"});

// IMAP puts a tag before its commands.
bool has_command(std::string_view line, std::span<const std::string_view> commands) {
    const std::string_view first = take_word(line);
    const std::string_view second = take_word(line);
    const bool may_be_tag = std::ranges::none_of(
        opening_commands, [=](std::string_view command) { return is_word(first, command); });
    return std::ranges::any_of(commands, [=](std::string_view command) {
        return is_word(first, command) || (may_be_tag && is_word(second, command));
    });
}

// A server may refuse one command and take another, so it is the ClientHello that shows the upgrade.
ServerName after_commands(std::string_view text) {
    constexpr size_t longest_line = 1000;
    for (unsigned count = 0; count <= max_messages; ++count) {
        if (count != 0 && starts_handshake(bytes_of(text))) return find_tls_name(bytes_of(text));
        const auto line = take_line(text);
        if (!line) return pending_if(text.size() < longest_line && std::ranges::all_of(text, is_text));
        if (!std::ranges::all_of(*line, is_text) || (count == 0 && !has_command(*line, opening_commands)) ||
            has_command(*line, working_commands))
            break;
    }
    return ServerName(ServerName::absent);
}

// PostgreSQL's client may ask for GSS encryption before it asks for TLS.
ServerName after_postgres_requests(Bytes stream) {
    constexpr std::array<uint8_t, 7> request{0, 0, 0, 8, 0x04, 0xd2, 0x16};
    for (unsigned count = 0; count < 2 && !starts_handshake(stream); ++count) {
        const Bytes start = stream.first(std::min(stream.size(), request.size()));
        if (!std::equal(start.begin(), start.end(), request.begin())) return ServerName(ServerName::absent);
        if (stream.size() <= request.size()) return ServerName(ServerName::pending);
        stream = stream.subspan(request.size() + 1);
    }
    return find_tls_name(stream);
}

// Each LDAP message is a BER sequence that starts with an integer. After a bind, the session works in the
// clear.
ServerName after_ldap_messages(Bytes stream) {
    constexpr uint8_t sequence = 0x30, integer = 0x02, bind = 0x60;
    constexpr uint64_t longest = 4096;
    ByteReader reader{stream};
    for (unsigned count = 0; count <= max_messages; ++count) {
        if (reader.rest.empty() || reader.rest[0] != sequence) return find_tls_name(reader.rest);
        reader.byte();
        uint64_t size = reader.byte();
        if (size > 0x84) break;
        if (size >= 0x80) {
            const Bytes digits = reader.take(std::exchange(size, 0) - 0x80);
            for (const uint8_t digit : digits) size = size << 8 | digit;
        }
        if (size > longest || (!reader.rest.empty() && reader.rest[0] != integer)) break;
        ByteReader message{reader.take(size)};
        if (!reader.good) return ServerName(ServerName::pending);
        message.byte();
        message.take(message.byte());
        if (message.byte() == bind) break;
    }
    return ServerName(ServerName::absent);
}

}  // namespace

ServerName find_name_after_upgrade(Bytes stream) {
    if (!stream.empty() && stream[0] == 0) return after_postgres_requests(stream);
    const ServerName in_ldap = after_ldap_messages(stream);
    return in_ldap.status != ServerName::absent || in_ldap.client_hello.protocol != ClientHello::unknown
               ? in_ldap
               : after_commands(text_of(stream));
}

// A proxy that wants a password gets the request again.
ServerName find_name_after_connect(Bytes stream) {
    constexpr std::string_view method = "CONNECT ";
    std::string_view text = text_of(stream);
    for (unsigned count = 0; count < max_messages; ++count) {
        text.remove_prefix(std::min(text.find_first_not_of("\r\n"), text.size()));
        if (!method.starts_with(text.substr(0, method.size()))) return find_tls_name(bytes_of(text));
        std::optional<std::string_view> line;
        while ((line = take_line(text)) && !line->empty()) continue;
        if (!line) return ServerName(ServerName::pending);
    }
    return ServerName(ServerName::absent);
}

}  // namespace idslb
