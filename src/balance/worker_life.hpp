// The life of a worker thread, and when a supervised process is started again.
//
//   from      to        who causes it   why
//   --------  --------  --------------  ----------------------------------------------------------
//   starting  ready     the worker      it has loaded its rules
//   ready     frozen    an RX core      no verdict came for freeze_timeout
//   frozen    ready     an RX core      every packet in flight has been answered
//   starting  leaving   the worker      it says that it is about to stop
//   ready               an RX core      its thread has died, or the appliance has dismissed it
//   frozen
//   any       cut_off   the appliance   it broke the protocol, or the appliance cannot wait for it
//
// Forbidden: a second report of readiness, and any way out of leaving but to cut_off, or out of cut_off.
// A worker ends when its process's socket closes. Only then are its packets in flight taken back.
//
// Its process has a role besides: successor until it is promoted, then current, and draining once it is
// replaced or removed. Only a current one gets new flows.
#pragma once

#include <optional>
#include <string_view>

#include "base/clock.hpp"

namespace idslb {

enum class WorkerState : uint8_t { starting, ready, frozen, leaving, cut_off };
enum class WorkerEvent : uint8_t {
    reported_ready,
    reported_leaving,
    seen_open,
    seen_frozen,
    seen_closed,
    cut_off
};
enum class WorkerRole : uint8_t { current, successor, draining };

// Nothing if the event breaks the protocol.
std::optional<WorkerState> next_state(WorkerState state, WorkerEvent event);
// As the status document has it.
std::string_view name_of(WorkerState state, WorkerRole role);

// The wait doubles with each exit, so that a Suricata which cannot run does not take the CPUs.
class RestartBackOff {
public:
    Nanoseconds after_exit(Nanoseconds lifetime);

private:
    Nanoseconds last_ = 0;
};

}  // namespace idslb
