#pragma once

#include <deque>
#include <functional>
#include <set>

#include "wire/nft_text.hpp"
#include "wire/nftables.hpp"

namespace idslb {

// The nftables table that drops what is blocked, and forwards the rest to each port's peer. It works in short
// steps, and the table as an earlier run left it goes on until all of the new one is there.
class WireTable : Pinned {
public:
    static constexpr std::string_view lasting_prefix = "idslb-wire-";
    static constexpr int priority = -400;
    static constexpr size_t max_connections = 65536;

    struct Wanted {
        std::vector<WirePort> ports;
        KernelRules rules;
        bool tracks_vlans = true;
        FlowTimeouts timeouts{};
    };
    struct Crossed {
        uint64_t packets = 0;
        uint64_t bytes = 0;
    };
    using Connections = std::map<KernelConnection, bool>;  // whether each is blocked

    // Unless `is_lasting`, the table ends with `nft`.
    WireTable(Nftables& nft, const std::string& appliance, bool is_lasting);

    // Needs is_done().
    void plan(Wanted wanted);
    bool is_done() const { return steps_.empty(); }
    // If one of these three throws, the next plan starts from nothing.
    void take_step();
    void change_connections(const Connections& changes);
    // Connections stay blocked for their flow's timeout after the last call. Call it several times a minute.
    void renew_connections();
    // For when the table has gone, or may not be as it was left.
    void forget();

    // By port. Nothing if there is no such table.
    std::optional<std::vector<Crossed>> read_counts(bool reset = false);
    void remove();

private:
    struct Addresses {
        AddressList list;
        std::vector<TimedPrefix> sorted;  // with the latest end of each
        SetNames sets;
    };
    using Elements = std::vector<std::pair<std::string, Nanoseconds>>;

    std::string new_set(const std::string& body);
    void plan_addresses(const KernelRule& rule, Addresses& addresses,
                        std::vector<std::function<void()>>& later);
    void plan_connections();
    std::string rules_text(const Wanted& wanted) const;
    void swap_rules(const std::vector<WirePort>& ports, const std::string& rules);
    void write_elements(const std::string& set, const Elements& elements, bool replaces);
    void write_connections(const Connections& connections, bool replaces);
    void write_leases();
    void run_or_forget(const std::function<void()>& work);
    void delete_unused_sets();

    Nftables& nft_;
    std::string name_;
    std::string table_;  // with its family
    bool is_lasting_;
    std::deque<std::function<void()>> steps_;
    std::string set_stem_;
    unsigned set_count_ = 0;
    std::vector<std::string> unused_sets_;        // made, and not yet named by a rule
    std::map<std::string, Addresses> addresses_;  // by key
    std::set<KernelConnection> connections_;
    std::map<ConnectionShape, std::string> connection_sets_;
    std::string lease_set_;  // of the protocols whose connections are still blocked
    FlowTimeouts timeouts_;
    Nanoseconds next_renewal_ = 0;
    std::vector<WirePort> ports_;  // as the kernel has them
    std::string rules_;
};

}  // namespace idslb
