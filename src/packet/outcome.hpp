#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace idslb {

enum class Outcome : uint8_t {
    inspected_pass,
    inspected_drop,
    bypassed,
    blocked,
    missed,
    missed_drop,
    tx_dropped
};
inline constexpr auto outcome_names = std::to_array<std::string_view>(
    {"inspected_pass", "inspected_drop", "bypassed", "blocked", "missed", "missed_drop", "tx_dropped"});

enum class Cause : uint8_t {
    none,
    // missed, missed_drop
    worker_down,
    overload,
    orphaned,
    handoff_full,
    fragment_limit,
    oversize,
    shed,
    opening_limit,
    predates,
    slowed,
    // tx_dropped
    port_refused,
    tx_ring_full,
    no_mbuf,
    // bypassed, blocked
    suricata,
    shunt,
    rule,
    operator_order,
    enforce_off,
    duplicate,
};
inline constexpr auto cause_names = std::to_array<std::string_view>(
    {"",         "worker_down",   "overload", "orphaned", "handoff_full", "fragment_limit", "oversize",
     "shed",     "opening_limit", "predates", "slowed",   "port_refused", "tx_ring_full",   "no_mbuf",
     "suricata", "shunt",         "rule",     "operator", "enforce_off",  "duplicate"});

// What became of a packet, and why.
class Disposition {
public:
    static constexpr size_t causes = 32;
    static constexpr size_t count = outcome_names.size() * causes;

    Disposition() = default;
    constexpr explicit Disposition(Outcome outcome, Cause cause = Cause::none)
        : index_(static_cast<uint8_t>(static_cast<size_t>(outcome) * causes + static_cast<size_t>(cause))) {}

    // A packet that should have been inspected and was not.
    static constexpr Disposition uninspected(bool pass, Cause cause) {
        return Disposition(pass ? Outcome::missed : Outcome::missed_drop, cause);
    }

    constexpr size_t index() const { return index_; }
    constexpr Outcome outcome() const { return static_cast<Outcome>(index_ / causes); }
    constexpr Cause cause() const { return static_cast<Cause>(index_ % causes); }
    constexpr bool passes() const {
        return outcome() == Outcome::inspected_pass || outcome() == Outcome::bypassed ||
               outcome() == Outcome::missed;
    }

    constexpr Disposition unenforced() const {
        switch (outcome()) {
            case Outcome::inspected_drop: return Disposition(Outcome::inspected_pass, Cause::enforce_off);
            case Outcome::blocked: return Disposition(Outcome::bypassed, Cause::enforce_off);
            case Outcome::missed_drop: return Disposition(Outcome::missed, Cause::enforce_off);
            default: return *this;
        }
    }

private:
    uint8_t index_;
};

static_assert(cause_names.size() <= Disposition::causes && Disposition::count <= 256);

}  // namespace idslb
