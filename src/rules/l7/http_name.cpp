// The host of a connection's first HTTP/1 request.

#include "packet/byte_reader.hpp"
#include "rules/l7/server_name.hpp"
#include "rules/text_lines.hpp"

namespace idslb {

namespace {

constexpr size_t max_method = 24;

bool is_method(std::string_view word) {
    const auto fits = [](char letter) {
        return (ascii_lower(letter) >= 'a' && ascii_lower(letter) <= 'z') || letter == '-' || letter == '_';
    };
    return word.size() <= max_method && std::ranges::all_of(word, fits);
}

ServerName read_host_header(std::string_view headers) {
    while (const auto line = take_line(headers)) {
        if (line->empty()) return ServerName(ServerName::absent);
        if (!is_word(line->substr(0, 5), "host:")) continue;
        std::string_view value = line->substr(5);
        std::string_view next = headers;
        const bool may_fold = value.find_first_not_of(" \t") == std::string_view::npos;
        if (may_fold && (next.empty() || next[0] == ' ' || next[0] == '\t')) {
            const auto folded = take_line(next);
            if (!folded) break;
            value = *folded;
        }
        return host_of_authority(take_word(value));
    }
    return ServerName(ServerName::pending);
}

// A server takes the host from the request line if it is there, whatever the Host header says.
ServerName read_host(std::string_view method, std::string_view target, std::string_view headers) {
    if (method == "CONNECT") return host_of_authority(target);
    const size_t scheme = target.find("://");
    if (scheme == std::string_view::npos || !is_method(target.substr(0, scheme)))
        return read_host_header(headers);
    target.remove_prefix(scheme + 3);
    return host_of_authority(target.substr(0, target.find_first_of("/?#")));
}

}  // namespace

ServerName host_of_authority(std::string_view authority) {
    authority.remove_prefix(authority.rfind('@') + 1);
    return ServerName(
        authority.substr(0, authority.starts_with('[') ? authority.find(']') + 1 : authority.find(':')));
}

ServerName find_http_name(std::string_view request) {
    request.remove_prefix(std::min(request.find_first_not_of("\r\n"), request.size()));
    const auto whole_line = take_line(request);
    std::string_view line = whole_line.value_or(request);
    if (line.ends_with('\r')) line.remove_suffix(1);
    const std::string_view method = take_word(line);
    if (!is_method(method)) return ServerName(ServerName::absent);
    if (!whole_line) {
        const auto is_control = [](unsigned char letter) { return letter < ' ' && letter != '\t'; };
        return ServerName(std::ranges::any_of(line, is_control) ? ServerName::absent : ServerName::pending);
    }

    const std::string_view target = take_word(line);
    std::string_view version;
    for (std::string_view word = take_word(line); !word.empty(); word = take_word(line)) version = word;
    if (!is_word(version.substr(0, 5), "http/")) return ServerName(ServerName::absent);
    constexpr size_t rest_of_preface = 8;
    ServerName name =
        method == "PRI" ? find_http2_name(bytes_of(request.substr(std::min(rest_of_preface, request.size()))))
                        : read_host(method, target, request);
    name.client_hello.protocol = method == "CONNECT" ? ClientHello::connect : ClientHello::http;
    return name;
}

}  // namespace idslb
