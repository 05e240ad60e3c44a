#include "rules/l7/server_name.hpp"

#include <algorithm>

#include "packet/byte_reader.hpp"
#include "rules/text_lines.hpp"

namespace idslb {

ServerName::ServerName(std::string_view written) : status(absent) {
    if (written.ends_with('.')) written.remove_suffix(1);
    const auto is_visible = [](unsigned char letter) { return letter > ' ' && letter != 0x7f; };
    if (written.empty() || written.size() > longest || !std::ranges::all_of(written, is_visible)) return;
    std::ranges::transform(written, text_.begin(), ascii_lower);
    size_ = written.size();
    status = found;
}

ServerName find_server_name(Bytes tcp_stream) {
    if (starts_handshake(tcp_stream)) return find_tls_name(tcp_stream);
    const ServerName name = find_http_name(text_of(tcp_stream));
    const bool may_be_http =
        name.status != ServerName::absent || name.client_hello.protocol != ClientHello::unknown;
    return may_be_http ? name : find_name_after_upgrade(tcp_stream);
}

}  // namespace idslb
