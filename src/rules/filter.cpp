#include "rules/filter.hpp"

#include <fmt/core.h>
#include <net/ethernet.h>
#include <pcap/pcap.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "packet/capture/frame.hpp"
#include "rules/address_set.hpp"

namespace idslb {

namespace {

constexpr std::array<uint8_t, 20> zeros{};

// libpcap would ask a resolver, which may take seconds and gives an answer that soon goes stale.
bool is_host_name(const std::string& word, const std::string& before) {
    if (word.find(':') != std::string::npos || std::isalpha(static_cast<uint8_t>(word.back())) == 0)
        return false;
    return before == "host" || word.find('.') != std::string::npos;
}

std::string find_objection(const std::vector<std::string>& words, bool for_frames) {
    if (words.empty()) return "it is blank";
    if (words.size() == 1 && Prefix::parse(words[0]))
        return fmt::format("write {} {}", words[0].find('/') == std::string::npos ? "host" : "net", words[0]);
    for (size_t i = 0; i < words.size(); ++i) {
        const std::string& word = words[i];
        if (!for_frames && (word == "mpls" || word == "pppoes" || word == "geneve" || word == "vxlan")) {
            return fmt::format("filters see through {} by themselves. Leave the word out", word);
        }
        if (is_host_name(word, i != 0 ? words[i - 1] : "")) {
            return fmt::format("{} is not an address. Give its addresses, or use a rule's server_names",
                               word);
        }
    }
    return "";
}

}  // namespace

std::vector<std::string> words_of_filter(std::string_view text) {
    const auto kind = [](unsigned char letter) {
        return std::isalnum(letter) != 0 ||
                       std::string_view(".:/-_").find(static_cast<char>(letter)) != std::string_view::npos
                   ? 'w'
                   : letter;
    };
    std::vector<std::string> words;
    for (size_t at = 0, end = 1; at < text.size(); at = end++) {
        while (end < text.size() && kind(text[end]) == kind(text[at]) && text[at] != '(' && text[at] != ')')
            ++end;
        if (std::isspace(static_cast<uint8_t>(text[at])) == 0)
            words.push_back(lowercase(text.substr(at, end - at)));
    }
    return words;
}

std::vector<Prefix> addresses_of_filter(std::string_view text) {
    const std::vector<std::string> words = words_of_filter(text);
    std::vector<Prefix> prefixes;
    size_t at = 0;
    const auto take = [&](std::string_view one, std::string_view other) {
        const bool is_there = at < words.size() && (words[at] == one || words[at] == other);
        at += is_there ? 1 : 0;
        return is_there;
    };
    do {
        const bool has_direction = take("src", "dst");
        const bool is_named = take("host", "net") || has_direction;
        const auto prefix = is_named && at < words.size() ? Prefix::parse(words[at++]) : std::nullopt;
        if (!prefix) return {};
        prefixes.push_back(*prefix);
    } while (take("or", "||"));
    return at == words.size() ? prefixes : std::vector<Prefix>();
}

FilterInput::FilterInput(const FlowName& name) : name_(name), macs_(Bytes(zeros).first(12)) {}

FilterInput::FilterInput(Bytes frame, const ParsedPacket& layer) : FilterInput(layer.name()) {
    is_ip_ = !layer.has(ParsedPacket::not_ip);
    if (frame.size() < ETHER_HDR_LEN) return;
    macs_ = frame.first(12);
    if (!is_ip_) {
        ip_ = frame.subspan(12);
        while (ip_.size() >= 6 && (be16(ip_, 0) == ETH_P_8021Q || be16(ip_, 0) == ETH_P_8021AD))
            ip_ = ip_.subspan(4);
        return;
    }
    sender_ = layer.direction;
    ip_ = frame.subspan(layer.ip_offset);
    if (layer.transport_offset > layer.ip_offset) transport_ = frame.subspan(layer.transport_offset);
}

void FilterInput::Frame::add(Bytes more) {
    const size_t taken = std::min(more.size(), bytes.size() - size);
    std::copy_n(more.begin(), taken, bytes.begin() + size);
    size += static_cast<uint32_t>(taken);
    wire_length += static_cast<uint32_t>(more.size());
}

void FilterInput::Frame::add_word(size_t word) {
    add(std::array{static_cast<uint8_t>(word >> 8), static_cast<uint8_t>(word)});
}

void FilterInput::write(Frame& frame, bool reply, bool with_tags) const {
    frame.add(macs_.subspan(reply ? 6 : 0, 6));
    frame.add(macs_.subspan(reply ? 0 : 6, 6));
    for (unsigned layer = 0; with_tags && layer < FlowKey::max_vlans; ++layer) {
        if (name_.key.vlan(layer) == 0) continue;
        frame.add_word(ETH_P_8021Q);
        frame.add_word(name_.key.vlan(layer));
    }
    if (!is_ip_) return frame.add(ip_);

    const unsigned sender = sender_ ^ (reply ? 1U : 0U);
    write_ip(frame, sender);
    Bytes rest = transport_.empty() ? Bytes(zeros) : transport_;
    if (name_.key.port(0) != 0 || name_.key.port(1) != 0) {
        frame.add_word(name_.key.port(sender));
        frame.add_word(name_.key.port(sender ^ 1));
        rest = rest.subspan(std::min<size_t>(4, rest.size()));
    }
    frame.add(rest);
}

void FilterInput::write_ip(Frame& frame, unsigned sender) const {
    const Bytes real = ip_.empty() ? Bytes(zeros) : ip_;
    const bool ipv6 = name_.key.is_ipv6();
    frame.add_word(ipv6 ? ETH_P_IPV6 : ETH_P_IP);
    if (ipv6) {
        frame.add_word(0x6000 | (be16(real, 0) & 0xfff));
        frame.add(real.subspan(2, 4));
        frame.add(std::array{name_.key.protocol(), real[7]});
    } else {
        frame.add_word(0x4500 | real[1]);
        frame.add(real.subspan(2, 4));
        frame.add_word(be16(real, 6) & 0xe000);
        frame.add(std::array{real[8], name_.key.protocol(), real[10], real[11]});
    }
    for (const unsigned end : {sender, sender ^ 1}) {
        const Ipv6Address bits = Prefix::host(name_, end).bits;
        const Ipv6Address wire{htobe64(bits[0]), htobe64(bits[1])};
        frame.add({reinterpret_cast<const uint8_t*>(wire.data()), ipv6 ? 16U : 4U});
    }
}

Filter::Filter(const ConfigString& expression, bool for_frames, bool is_raw_ip) : text_(expression.text) {
    const auto refuse = [&](const std::string& why) {
        throw InputError(
            fmt::format("{} \"{}\" cannot be used: {}", expression.origin, text_.substr(0, 80), why));
    };
    if (text_.size() > max_text)
        refuse(fmt::format("it is longer than {} characters. Put addresses in an addresses_file", max_text));
    if (text_.find('\0') != std::string::npos) refuse("it holds a NUL character");
    const std::vector<std::string> words = words_of_filter(text_);
    if (const std::string objection = find_objection(words, for_frames); !objection.empty())
        refuse(objection);
    names_vlans_ = std::ranges::count(words, "vlan") != 0;

    const std::unique_ptr<pcap, ClosePcap> format(
        pcap_open_dead(is_raw_ip ? DLT_RAW : DLT_EN10MB, UINT16_MAX));
    const std::shared_ptr<bpf_program> program(new bpf_program{}, [](bpf_program* made) {
        pcap_freecode(made);
        delete made;
    });
    // The optimiser takes quadratic time, and gains little on a long list.
    const int optimise = words.size() < 200 ? 1 : 0;
    if (pcap_compile(format.get(), program.get(), text_.c_str(), optimise, PCAP_NETMASK_UNKNOWN) != 0) {
        refuse(std::string(pcap_geterr(format.get())) + ". Filters use tcpdump's syntax; see pcap-filter(7)");
    }
    program_ = program;
    // libpcap would go through a long list one by one.
    if (const std::vector<Prefix> list = addresses_of_filter(text_); list.size() >= 16)
        addresses_ = std::make_shared<const AddressSet>(list);
}

bool Filter::matches(const FilterInput& input) const {
    if (addresses_ && input.is_ip()) return addresses_->has_either(input.name());
    for (const bool reply : {false, true}) {
        FilterInput::Frame frame;
        input.write(frame, reply, names_vlans_);
        if (bpf_filter(program_->bf_insns, frame.bytes.data(), frame.wire_length, frame.size) != 0)
            return true;
    }
    return false;
}

Bytes Filter::program() const {
    return {reinterpret_cast<const uint8_t*>(program_->bf_insns), program_->bf_len * sizeof(bpf_insn)};
}

bool Filter::matches(Bytes frame) const {
    const auto size = static_cast<unsigned>(frame.size());
    return bpf_filter(program_->bf_insns, frame.data(), size, size) != 0;
}

}  // namespace idslb
