#include "packet/prefix.hpp"

#include <arpa/inet.h>

#include "base/text.hpp"

namespace idslb {

std::optional<Prefix> Prefix::parse(std::string_view text) {
    const size_t slash = text.find('/');
    const std::string address(text.substr(0, slash));
    const bool is_ipv6 = address.find(':') != std::string::npos;
    const uint8_t most = is_ipv6 ? 128 : 32;
    const auto given = slash == std::string_view::npos ? most : parse_number<uint8_t>(text.substr(slash + 1));
    Ipv6Address wire{};
    if (!given || *given > most || address.find('\0') != std::string::npos ||
        inet_pton(is_ipv6 ? AF_INET6 : AF_INET, address.c_str(), wire.data()) != 1) {
        return std::nullopt;
    }
    return Prefix{{be64toh(wire[0]), be64toh(wire[1])}, most, is_ipv6}.shortened(*given);
}

}  // namespace idslb
