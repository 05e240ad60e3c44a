// The second of a flow's three machines: how much of it has its worker seen?
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "idslb/abi.h"

namespace idslb {

class Coverage {
public:
    enum State : uint8_t {
        whole,      // all of it
        picked_up,  // all since some point in the middle
        gap,        // not what an overload let pass; it is picked up once there is room
        orphaned,   // its worker is gone, or never had it; `existing_connections` decides
        skipped,    // not what was bypassed or blocked; it is picked up once it is inspected again
    };
    static constexpr auto state_names =
        std::to_array<std::string_view>({"whole", "picked_up", "gap", "orphaned", "skipped"});

    enum class Event : uint8_t {
        // In ips, where Suricata would drop the rest of a TCP connection that it has missed a part of.
        overload_passed,
        worker_lost,
        // Outside ips, where the worker can go on at once and find its place by itself.
        ids_missed,
        // A TCP connection is bypassed, a worker has stopped reading a flow because of its own verdict, or a
        // UDP flow's worker has not seen who sent first.
        let_go,
        // A worker is told to take it from here. Only TCP has a middle to be picked up in.
        tcp_taken,
        other_taken,
    };
    static constexpr auto event_names = std::to_array<std::string_view>(
        {"overload_passed", "worker_lost", "ids_missed", "let_go", "tcp_taken", "other_taken"});

    static constexpr State next(State state, Event event) { return table[state][static_cast<size_t>(event)]; }

    void follow(Event event) { state_ = next(state_, event); }
    State state() const { return state_; }
    // Whether no worker can simply go on with it.
    bool is_broken() const { return state_ == gap || state_ == orphaned; }

    // Why its worker could not read its latest payload.
    idslb_unread unread() const { return static_cast<idslb_unread>(unread_); }
    void set_unread(idslb_unread reason) { unread_ = reason; }

    // Whether its last worker had it outside ips. A change of mode must end no connection.
    bool predates_ips() const { return predates_ips_; }
    void set_predates_ips(bool predates) { predates_ips_ = predates; }

private:
    // clang-format off
    static constexpr std::array<std::array<State, event_names.size()>, state_names.size()> table{{
        //              overload_passed  worker_lost  ids_missed  let_go   tcp_taken  other_taken
        /* whole     */ {gap,            orphaned,    picked_up,  skipped, picked_up, whole},
        /* picked_up */ {gap,            orphaned,    picked_up,  skipped, picked_up, whole},
        /* gap       */ {gap,            gap,         gap,        skipped, picked_up, whole},
        /* orphaned  */ {orphaned,       orphaned,    orphaned,   skipped, picked_up, whole},
        /* skipped   */ {skipped,        skipped,     skipped,    skipped, picked_up, whole},
    }};
    // clang-format on

    State state_ : 3;
    uint8_t unread_ : 3;
    bool predates_ips_ : 1;
};
static_assert(sizeof(Coverage) == 1 && IDSLB_UNREAD_COUNT <= 8);

}  // namespace idslb
