#pragma once

#include <optional>
#include "packet/parser.hpp"
#include "packet/wrappers.hpp"

namespace idslb {

// The parser's long path. Each step reads one header from `rest_` and names the next. Every step
// consumes bytes, so the work is linear in the frame's length.
class LayerWalk {
public:
    LayerWalk(const Parser& parser, Bytes frame, uint8_t link, ParsedPacket& out, bool stitched)
        : parser_(parser), frame_(frame), rest_(frame), out_(out), link_(link), stitched_(stitched) {}

    void run();
    void stop_at(uint8_t depth) { last_depth_ = depth; }

    // The last of each that run() came to, short of any fragment's inside.
    struct Starts {
        uint16_t addresses;     // of an Ethernet header
        InnerPacket tunnelled;  // what a tunnel carries; its length is 0 without one
        InnerPacket network;    // what follows the tags
    };
    const Starts& starts() const { return starts_; }

    static constexpr std::array<uint16_t, 4> bfd_ports{3784, 3785, 4784, 6784};

private:
    enum class Next : uint8_t { stop, ethernet, ethertype, ppp, ipv4, ipv6, transport };

    void note_start(Next next);
    void show_inner();

    // link_layers.cpp
    Next ethernet();
    Next ethertype();
    Next vlan();
    Next mpls();
    Next nsh();
    Next ppp();
    Next typed_header(Layer layer, size_t size);
    void find_link_keepalive();
    void add_vlan(uint16_t id);

    // ip_layers.cpp
    Next ipv4();
    Next ipv6();
    Next ipv6_extensions();
    Next fragment(uint32_t id, uint16_t offset, bool more);
    Next transport();
    Next tcp();
    Next udp();
    Next icmp_error();
    bool take_ip(size_t header, size_t total);
    void set_key(uint32_t ports);

    // tunnel_layers.cpp
    Next udp_tunnel(uint16_t source, uint16_t destination);
    Next gre(bool is_in_udp = false);
    Next erspan();
    bool is_geneve() const;
    size_t teredo_header() const;
    Next enter_tunnel(Layer layer, size_t header, uint32_t id, Next next);
    Next udp_wrapper(uint16_t source, uint16_t destination);
    Next unwrap(Layer layer, const wrappers::Header& header);

    bool lacks(size_t size) {
        if (rest_.size() < size) fail(Defect::truncated);
        return rest_.size() < size;
    }
    Next fail(Defect defect) {
        if (out_.details.defect == Defect::none) out_.details.defect = defect;
        return Next::stop;
    }
    void saw(Layer layer) { out_.details.layers |= bit_of(layer); }
    void skip(size_t size) { rest_ = rest_.subspan(size); }
    uint16_t offset() const { return static_cast<uint16_t>(rest_.data() - frame_.data()); }
    bool in_fragment() const { return out_.details.fragment_count != 0; }

    const Parser& parser_;
    Bytes frame_;
    Bytes rest_;
    Bytes ip_;  // the last good IP header
    ParsedPacket& out_;
    uint64_t vlans_ = 0;
    uint64_t tunnels_ = 0;
    Starts starts_{};
    InnerPacket inner_{};  // of the last wrapper
    uint16_t type_ = 0;
    uint8_t link_;
    uint8_t vlan_count_ = 0;
    uint8_t depth_ = 0;
    uint8_t protocol_ = 0;
    std::optional<uint8_t> last_depth_;
    bool stitched_;
    // Until the next packet starts.
    bool has_unwrapped_ = false;
    bool has_left_mirror_ = false;
};

}  // namespace idslb
