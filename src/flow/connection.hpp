// The first of a flow's three machines: is it opening, open or closed? It goes by flags alone, and leaves
// sequence numbers to the worker. A flow that is not TCP sends only `data`.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "packet/parsed_packet.hpp"

namespace idslb {

class Connection {
public:
    enum State : uint8_t {
        // Half-open. The first five have heard from one end at most.
        unseen,
        client_only,
        server_only,
        client_only_fin,
        server_only_fin,
        syn_sent,
        syn_answered,
        refused,
        // Established.
        open,
        client_closed,
        server_closed,
        closed,
        reset,
    };
    static constexpr auto state_names = std::to_array<std::string_view>(
        {"unseen", "client_only", "server_only", "client_only_fin", "server_only_fin", "syn_sent",
         "syn_answered", "refused", "open", "client_closed", "server_closed", "closed", "reset"});

    enum class Segment : uint8_t { syn, syn_ack, data, fin, rst };
    static constexpr auto segment_names =
        std::to_array<std::string_view>({"syn", "syn_ack", "data", "fin", "rst"});

    static constexpr Segment segment_of(uint8_t tcp_flags) {
        if ((tcp_flags & tcp::rst) != 0) return Segment::rst;
        if ((tcp_flags & tcp::syn) != 0) return (tcp_flags & tcp::ack) != 0 ? Segment::syn_ack : Segment::syn;
        return (tcp_flags & tcp::fin) != 0 ? Segment::fin : Segment::data;
    }

    static constexpr State next(State state, bool from_client, Segment segment) {
        return (from_client ? client_sends : server_sends)[state][static_cast<size_t>(segment)];
    }

    // `end` is 0 for the lesser address and port, and `side` is that of the wire.
    void follow(unsigned end, Segment segment, unsigned side) {
        // Nothing but a RST has come before, and a handshake says who the client is.
        if (state_ == unseen && segment == Segment::syn) client_ = end;
        if (state_ == unseen && segment == Segment::syn_ack) client_ = end ^ 1;
        if (segment != Segment::rst && !has_sent(end)) sides_ = (sides_ & ~(1U << end)) | side << end;
        state_ = next(state_, end == client_, segment);
    }
    void set_client(unsigned end) { client_ = end; }
    // For an entry that is no flow, so that it does not count as half-open.
    static Connection established() {
        Connection connection{};
        connection.state_ = open;
        return connection;
    }

    State state() const { return state_; }
    unsigned client() const { return client_; }
    unsigned side_of(unsigned end) const { return sides_ >> end & 1; }

    bool is_established() const { return state_ >= open; }
    bool is_answered() const { return state_ >= syn_answered; }
    bool is_closing() const { return state_ > open; }
    bool is_over() const { return state_ == closed || state_ == reset || state_ == refused; }
    bool began_with_syn() const { return state_ == syn_sent || state_ == syn_answered || state_ == refused; }
    bool has_sent(unsigned end) const {
        if (is_answered()) return true;
        if (state_ == server_only || state_ == server_only_fin) return end != client_;
        return state_ != unseen && end == client_;
    }
    bool is_unchanged_by_data(unsigned end) const {
        return next(state_, end == client_, Segment::data) == state_;
    }

private:
    using Table = std::array<std::array<State, segment_names.size()>, state_names.size()>;

    // Only the client's answer to a SYN-ACK establishes a connection, or a SYN flood against a live server
    // would fill the table. A SYN changes no established one, because anyone can forge it: reopening.cpp
    // says when it starts another. A RST can be forged too, so it ends nothing.
    // clang-format off
    static constexpr Table client_sends{{
        //                    syn              syn_ack          data             fin              rst
        /* unseen          */ {syn_sent,       client_only,     client_only,     client_only_fin, unseen},
        /* client_only     */ {syn_sent,       client_only,     client_only,     client_only_fin, client_only},
        /* server_only     */ {syn_answered,   syn_answered,    open,            client_closed,   server_only},
        /* client_only_fin */ {syn_sent,       client_only_fin, client_only_fin, client_only_fin, client_only_fin},
        /* server_only_fin */ {syn_answered,   syn_answered,    server_closed,   closed,          server_only_fin},
        /* syn_sent        */ {syn_sent,       syn_sent,        syn_sent,        syn_sent,        syn_sent},
        /* syn_answered    */ {syn_answered,   syn_answered,    open,            client_closed,   refused},
        /* refused         */ {syn_answered,   refused,         open,            client_closed,   refused},
        /* open            */ {open,           open,            open,            client_closed,   reset},
        /* client_closed   */ {client_closed,  client_closed,   client_closed,   client_closed,   reset},
        /* server_closed   */ {server_closed,  server_closed,   server_closed,   closed,          reset},
        /* closed          */ {closed,         closed,          closed,          closed,          closed},
        /* reset           */ {reset,          reset,           reset,           reset,           reset},
    }};
    static constexpr Table server_sends{{
        //                    syn               syn_ack          data             fin              rst
        /* unseen          */ {server_only,     server_only,     server_only,     server_only_fin, unseen},
        /* client_only     */ {syn_answered,    syn_answered,    open,            server_closed,   client_only},
        /* server_only     */ {server_only,     server_only,     server_only,     server_only_fin, server_only},
        /* client_only_fin */ {syn_answered,    syn_answered,    client_closed,   closed,          client_only_fin},
        /* server_only_fin */ {server_only_fin, server_only_fin, server_only_fin, server_only_fin, server_only_fin},
        /* syn_sent        */ {syn_answered,    syn_answered,    syn_answered,    syn_answered,    syn_sent},
        /* syn_answered    */ {syn_answered,    syn_answered,    syn_answered,    syn_answered,    refused},
        /* refused         */ {refused,         refused,         refused,         refused,         refused},
        /* open            */ {open,            open,            open,            server_closed,   reset},
        /* client_closed   */ {client_closed,   client_closed,   client_closed,   closed,          reset},
        /* server_closed   */ {server_closed,   server_closed,   server_closed,   server_closed,   reset},
        /* closed          */ {closed,          closed,          closed,          closed,          closed},
        /* reset           */ {reset,           reset,           reset,           reset,           reset},
    }};
    // clang-format on

    State state_ : 4;
    uint8_t client_ : 1;
    uint8_t sides_ : 2;  // a bit for each end that has sent
};
static_assert(sizeof(Connection) == 1);

}  // namespace idslb
