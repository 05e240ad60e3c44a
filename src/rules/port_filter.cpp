#include "rules/port_filter.hpp"

#include <fmt/core.h>

#include <cstring>

#include "base/error.hpp"
#include "rules/filter.hpp"

namespace idslb {
namespace {

bool reads_the_frame(const sock_filter& step) {
    const bool is_load = BPF_CLASS(step.code) == BPF_LD || BPF_CLASS(step.code) == BPF_LDX;
    const unsigned mode = BPF_MODE(step.code);
    return is_load && (mode == BPF_ABS || mode == BPF_IND || mode == BPF_MSH);
}

}  // namespace

std::vector<sock_filter> filter_of_port(const PortSettings& port, bool is_raw_ip) {
    if (port.filter.empty()) return {};
    const Filter filter({port.filter, port.origin + ": the filter"}, true, is_raw_ip);
    std::vector<sock_filter> code(filter.program().size() / sizeof(sock_filter));
    constexpr size_t most = BPF_MAXINSNS - 256;  // the rest is for choosing the queue
    if (code.size() > most) {
        throw InputError(fmt::format(
            "{}: the filter takes {} instructions, and the kernel has room for {}. Put its addresses in the "
            "addresses_file of a [[rule]]",
            port.origin, code.size(), most));
    }
    std::memcpy(code.data(), filter.program().data(), filter.program().size());
    for (sock_filter& step : code) {
        // InfiniBand and GRE show the socket a header of their own first.
        if (is_raw_ip && reads_the_frame(step)) step.k += static_cast<uint32_t>(SKF_NET_OFF);
        // libpcap returns its snap length, which would cut a super-packet.
        if (step.code == (BPF_RET | BPF_K) && step.k != 0) step.k = UINT32_MAX;
    }
    return code;
}

std::vector<sock_filter> both_filters(std::vector<sock_filter> first, const std::vector<sock_filter>& next) {
    if (next.empty()) return first;
    for (size_t at = 0; at < first.size(); ++at) {
        if (first[at].code == (BPF_RET | BPF_K) && first[at].k != 0)
            first[at] = {BPF_JMP | BPF_JA, 0, 0, static_cast<uint32_t>(first.size() - at - 1)};
    }
    first.insert(first.end(), next.begin(), next.end());
    return first;
}

}  // namespace idslb
