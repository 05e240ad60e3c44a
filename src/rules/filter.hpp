#pragma once

#include <memory>

#include "config/bypass_settings.hpp"
#include "packet/bytes.hpp"
#include "packet/parsed_packet.hpp"

struct bpf_program;

namespace idslb {

// One layer of a packet, or a tracked flow, in the form that filters see: plain Ethernet and IP,
// with no tags, labels, options or extension headers, once for each direction.
class FilterInput {
public:
    explicit FilterInput(const FlowName& name);
    FilterInput(Bytes frame, const ParsedPacket& layer);

    const FlowName& name() const { return name_; }
    bool is_ip() const { return is_ip_; }

private:
    friend class Filter;
    static constexpr size_t max_transport = 96;

    struct Frame {
        std::array<uint8_t, 14 + 12 + 40 + max_transport> bytes;
        uint32_t size = 0;
        uint32_t wire_length = 0;

        void add(Bytes more);
        void add_word(size_t word);
    };

    void write(Frame& frame, bool reply, bool with_tags) const;
    void write_ip(Frame& frame, unsigned sender) const;

    FlowName name_;
    Bytes macs_;
    Bytes ip_;  // or, if this is not IP, all from the ethertype on
    Bytes transport_;
    uint8_t sender_ = 0;
    bool is_ip_ = true;
};

class AddressSet;

// A compiled tcpdump expression. Cheap to copy, and safe to use from any thread.
class Filter {
public:
    static constexpr size_t max_text = 16384;

    // Throws InputError. `for_frames`: it will see frames as they are, and not FilterInputs.
    // `is_raw_ip`: those frames start at their IP header.
    explicit Filter(const ConfigString& expression, bool for_frames = false, bool is_raw_ip = false);

    // True if either direction matches.
    bool matches(const FilterInput& input) const;
    bool matches(Bytes frame) const;
    const std::string& text() const { return text_; }
    Bytes program() const;  // its BPF instructions
    bool names_vlans() const { return names_vlans_; }

private:
    std::string text_;
    std::shared_ptr<const bpf_program> program_;
    std::shared_ptr<const AddressSet> addresses_;
    bool names_vlans_ = false;
};

// An expression's words, in lower case. Brackets and operators are words of their own.
std::vector<std::string> words_of_filter(std::string_view text);
// Empty unless it is "host A or net B or ...". A direction changes nothing, because either one matches.
std::vector<Prefix> addresses_of_filter(std::string_view text);

}  // namespace idslb
