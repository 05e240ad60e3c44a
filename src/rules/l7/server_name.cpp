#include "rules/l7/server_name.hpp"

#include <algorithm>

#include "packet/byte_reader.hpp"
#include "rules/text_lines.hpp"

namespace idslb {

namespace {

constexpr uint8_t tls_handshake = 22;

bool is_any_of(std::string_view word, std::initializer_list<std::string_view> choices) {
    return std::ranges::any_of(choices, [word](std::string_view choice) { return is_word(word, choice); });
}

// SMTP, POP3, IMAP and FTP start TLS after a short dialogue. IMAP puts a tag before its commands.
bool is_command(std::string_view line, std::initializer_list<std::string_view> commands) {
    return is_any_of(take_word(line), commands) || is_any_of(take_word(line), commands);
}

}  // namespace

ServerName::ServerName(std::string_view written) : status(absent) {
    if (written.ends_with('.')) written.remove_suffix(1);
    const auto is_visible = [](unsigned char letter) { return letter > ' ' && letter != 0x7f; };
    if (written.empty() || written.size() > longest || !std::ranges::all_of(written, is_visible)) return;
    std::ranges::transform(written, text_.begin(), ascii_lower);
    size_ = written.size();
    status = found;
}

ServerName find_server_name(Bytes tcp_stream) {
    if (!tcp_stream.empty() && tcp_stream[0] == tls_handshake) return find_tls_name(tcp_stream);
    std::string_view text = text_of(tcp_stream);
    if (const ServerName name = find_http_name(text);
        name.status != ServerName::absent || name.client_hello.protocol == ClientHello::http)
        return name;

    constexpr unsigned max_commands = 8;
    for (unsigned count = 0; count < max_commands; ++count) {
        const auto line = take_line(text);
        if (!line)
            return ServerName(text.size() < 128 && std::ranges::all_of(text, is_text) ? ServerName::pending
                                                                                      : ServerName::absent);
        if (is_command(*line, {"starttls", "stls", "tls", "ssl"}))
            return find_tls_name(tcp_stream.last(text.size()));
        if (!is_command(*line,
                        {"ehlo", "helo", "lhlo", "capa", "capability", "feat", "noop", "opts", "syst"}))
            break;
    }
    return ServerName(ServerName::absent);
}

}  // namespace idslb
