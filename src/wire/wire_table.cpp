#include "wire/wire_table.hpp"

#include <fmt/core.h>
#include <net/ethernet.h>

#include "base/json.hpp"
#include "base/text.hpp"

namespace idslb {
namespace {

// libnftables takes about a kilobyte and ten microseconds for each.
constexpr size_t elements_per_step = 4096;
constexpr Nanoseconds renewal_interval = 5 * second;
constexpr std::string_view counter_stem = "crossed_";

PrefixShape shape_of(const Prefix& prefix) {
    return {prefix.ipv6, prefix.length};
}

std::vector<TimedPrefix> sorted_addresses(const KernelRule& rule) {
    std::vector<TimedPrefix> all = rule.timed;
    if (rule.list) {
        for (const Prefix& prefix : *rule.list) all.push_back({prefix});
    }
    std::ranges::sort(all, std::greater());
    all.erase(std::ranges::unique(all, {}, &TimedPrefix::prefix).begin(), all.end());
    std::ranges::reverse(all);
    return all;
}

}  // namespace

WireTable::WireTable(Nftables& nft, const std::string& appliance, bool is_lasting)
    : nft_(nft),
      name_(std::string(is_lasting ? lasting_prefix : "idslb-start-") + appliance),
      table_("netdev " + name_),
      is_lasting_(is_lasting) {
    forget();
}

void WireTable::forget() {
    steps_.clear();
    addresses_.clear();
    connection_sets_.clear();
    lease_set_.clear();
    ports_.clear();
    rules_.clear();
    // The sets that are in use keep their names until the new ones take over.
    set_stem_ = fmt::format("s{:x}_", monotonic_time() / microsecond);
}

void WireTable::run_or_forget(const std::function<void()>& work) {
    try {
        work();
    } catch (const std::exception&) {
        forget();
        delete_unused_sets();
        throw;
    }
}

// The next try fills new sets, so a failure that lasts would use up the kernel's memory.
void WireTable::delete_unused_sets() {
    try {
        for (const std::string& set : std::exchange(unused_sets_, {}))
            nft_.run(fmt::format("delete set {} {}", table_, set));
    } catch (const std::runtime_error&) {
        return;  // they have gone with their table
    }
}

void WireTable::take_step() {
    const std::function<void()> step = std::move(steps_.front());
    steps_.pop_front();
    run_or_forget(step);
}

std::string WireTable::new_set(const std::string& body) {
    std::string name = set_stem_ + std::to_string(set_count_++);
    steps_.emplace_back([=, this] {
        nft_.run(fmt::format("add set {} {} {}", table_, name, body));
        unused_sets_.push_back(name);
    });
    return name;
}

void WireTable::plan(Wanted wanted) {
    if (ports_.empty()) {
        steps_.emplace_back([this] {
            nft_.run(fmt::format("add table {} {}", table_, is_lasting_ ? "" : "{ flags owner; }"));
        });
    }
    timeouts_ = wanted.timeouts;
    if (lease_set_.empty()) plan_connections();
    std::map<std::string, Addresses> earlier = std::exchange(addresses_, {});
    std::vector<std::function<void()>> later;
    for (const KernelRule& rule : wanted.rules.rules) {
        if (rule.addresses_key.empty() || addresses_.contains(rule.addresses_key)) continue;
        Addresses& addresses = addresses_[rule.addresses_key] = std::move(earlier[rule.addresses_key]);
        if (!rule.list || rule.list != addresses.list) plan_addresses(rule, addresses, later);
    }
    std::string rules = rules_text(wanted);
    if (rules != rules_ || wanted.ports != ports_) {
        steps_.emplace_back(
            [this, ports = std::move(wanted.ports), text = std::move(rules)] { swap_rules(ports, text); });
    }
    std::ranges::move(later, std::back_inserter(steps_));
}

// Addresses leave only after the new rules are in force, because one may be moving to another set.
void WireTable::plan_addresses(const KernelRule& rule, Addresses& addresses,
                               std::vector<std::function<void()>>& later) {
    const std::vector<TimedPrefix> before = std::exchange(addresses.sorted, sorted_addresses(rule));
    addresses.list = rule.list;
    using ByShape = std::map<PrefixShape, std::vector<TimedPrefix>>;
    ByShape added;
    ByShape changed;
    ByShape removed;
    std::set<PrefixShape> shapes;
    auto old = before.begin();
    for (const TimedPrefix& each : addresses.sorted) {
        for (; old != before.end() && old->prefix < each.prefix; ++old)
            removed[shape_of(old->prefix)].push_back({old->prefix, 0});
        const bool was_there = old != before.end() && old->prefix == each.prefix;
        if (!was_there || old->until != each.until)
            (was_there ? changed : added)[shape_of(each.prefix)].push_back(each);
        if (was_there) ++old;
        shapes.insert(shape_of(each.prefix));
    }
    for (; old != before.end(); ++old) removed[shape_of(old->prefix)].push_back({old->prefix, 0});

    const auto add_steps = [&](auto& steps, PrefixShape shape, std::span<const TimedPrefix> all,
                               bool replaces) {
        for (size_t first = 0; first < all.size(); first += elements_per_step) {
            const auto part = all.subspan(first, std::min(elements_per_step, all.size() - first));
            steps.emplace_back([this, replaces, set = addresses.sets.at(shape),
                                prefixes = std::vector(part.begin(), part.end())] {
                Elements elements;
                for (const TimedPrefix& each : prefixes)
                    elements.emplace_back(element_of(each.prefix), each.until);
                write_elements(set, elements, replaces);
            });
        }
    };
    std::erase_if(addresses.sets, [&shapes](const auto& set) { return !shapes.contains(set.first); });
    for (const PrefixShape& shape : shapes) {
        if (!addresses.sets.contains(shape)) addresses.sets[shape] = new_set(address_set_body(shape));
        add_steps(steps_, shape, added[shape], false);
        add_steps(steps_, shape, changed[shape], true);
        add_steps(later, shape, removed[shape], true);
    }
}

void WireTable::plan_connections() {
    for (const bool ipv6 : {false, true}) {
        for (const uint8_t protocol : {IPPROTO_TCP, IPPROTO_UDP})
            connection_sets_[{ipv6, protocol}] = new_set(connection_set_body({ipv6, protocol}));
    }
    lease_set_ = new_set("{ type inet_proto; flags timeout; }");
    steps_.emplace_back([this] {
        Connections all;
        for (const KernelConnection& connection : connections_) all.emplace(connection, true);
        write_connections(all, false);
        write_leases();
    });
}

// Deleting an element that has run out is an error, so it is added first.
void WireTable::write_elements(const std::string& set, const Elements& elements, bool replaces) {
    const Nanoseconds now = read_clock(CLOCK_REALTIME);
    std::string all;
    std::string in_force;
    for (const auto& [element, until] : elements) {
        if (replaces) all += element + ", ";
        if (until > now) in_force += element + timeout_text(until, now) + ", ";
    }
    std::string commands;
    if (!all.empty())
        commands = fmt::format("add element {0} {1} {{ {2} }}\ndelete element {0} {1} {{ {2} }}\n", table_,
                               set, all);
    if (!in_force.empty()) commands += fmt::format("add element {} {} {{ {} }}\n", table_, set, in_force);
    if (!commands.empty()) nft_.run(commands);
}

void WireTable::write_connections(const Connections& connections, bool replaces) {
    std::map<std::string, Elements> by_set;
    for (const auto& [connection, is_blocked] : connections) {
        const std::string& set = connection_sets_.at({connection.hosts[0].ipv6, connection.protocol});
        Elements& elements = by_set[set];
        elements.emplace_back(element_of(connection, 0), is_blocked ? Order::never : 0);
        // Deleting one element twice would fail.
        if (connection.hosts[0] != connection.hosts[1] || connection.ports[0] != connection.ports[1])
            elements.emplace_back(element_of(connection, 1), is_blocked ? Order::never : 0);
        if (elements.size() >= elements_per_step) write_elements(set, std::exchange(elements, {}), replaces);
    }
    for (const auto& [set, elements] : by_set) write_elements(set, elements, replaces);
}

// With a timeout on each connection, all of them would have to be written again and again.
void WireTable::write_leases() {
    const Nanoseconds from = read_clock(CLOCK_REALTIME) + 2 * renewal_interval;
    write_elements(lease_set_,
                   {{"6", from + timeouts_.tcp * second}, {"17", from + timeouts_.other * second}}, true);
    next_renewal_ = monotonic_time() + renewal_interval;
}

void WireTable::renew_connections() {
    if (!ports_.empty() && monotonic_time() >= next_renewal_) run_or_forget([this] { write_leases(); });
}

void WireTable::change_connections(const Connections& changes) {
    Connections taken;
    for (const auto& [connection, is_blocked] : changes) {
        if (!is_blocked && connections_.erase(connection) != 0) taken[connection] = false;
    }
    for (const auto& [connection, is_blocked] : changes) {
        const bool has_room = connections_.size() < max_connections;
        if (is_blocked && has_room && connections_.insert(connection).second) taken[connection] = true;
    }
    if (taken.empty()) return;
    if (!ports_.empty()) return run_or_forget([&] { write_connections(taken, true); });
    // The sets are not in use yet, and the step that fills them may have been taken.
    if (!steps_.empty()) steps_.emplace_back([this, taken] { write_connections(taken, true); });
}

std::string WireTable::rules_text(const Wanted& wanted) const {
    std::string text;
    const auto add = [&](const std::string& chain, const std::string& rule) {
        text += fmt::format("add rule {} {} {}\n", table_, chain, rule);
    };
    std::set<uint8_t> links;
    for (size_t index = 0; index < wanted.ports.size(); ++index) {
        const WirePort& port = wanted.ports[index];
        const std::string chain = fmt::format("port_{}", index);
        add(chain, fmt::format("jump rules_{}", port.link));
        add(chain, fmt::format(R"(counter name {}{} fwd to "{}")", counter_stem, index,
                               wanted.ports.at(port.peer).interface));
        links.insert(port.link);
    }
    for (const uint8_t link : links) {
        const std::string chain = fmt::format("rules_{}", link);
        const std::array<std::string, 3> verdicts{"drop", "goto connections", "return"};
        if (wanted.rules.passes_bfd) add(chain, "udp dport { 3784, 3785, 4784 } udp length <= 72 return");
        for (const KernelRule& rule : wanted.rules.rules) {
            if (!rule.links.empty() && std::ranges::count(rule.links, link) == 0) continue;
            const SetNames sets =
                rule.addresses_key.empty() ? SetNames() : addresses_.at(rule.addresses_key).sets;
            for (const std::string& match : matches_of(rule, sets))
                add(chain, match + verdicts.at(rule.verdict));
        }
        add(chain, "goto connections");
    }
    add("connections", fmt::format("meta l4proto != @{} return", lease_set_));
    for (const auto& [shape, set] : connection_sets_) {
        for (const std::string& match : matches_of_connections(set, shape, wanted.tracks_vlans))
            add("connections", match + "drop");
    }
    return text;
}

void WireTable::swap_rules(const std::vector<WirePort>& ports, const std::string& rules) {
    std::string commands = fmt::format("flush table {}\n", table_);
    const auto delete_each = [&](const char* kind, const std::set<std::string>& but) {
        for (const Json& object : nft_.ask(fmt::format("list {}s netdev", kind), kind)) {
            const std::string name = object.at("name");
            if (object.at("table") == name_ && !but.contains(name))
                commands += fmt::format("delete {} {} {}\n", kind, table_, name);
        }
    };
    std::set<std::string> sets{lease_set_};
    for (const auto& [shape, name] : connection_sets_) sets.insert(name);
    for (const auto& [key, addresses] : addresses_) {
        for (const auto& [shape, name] : addresses.sets) sets.insert(name);
    }
    delete_each("set", sets);
    if (ports != ports_) {
        delete_each("chain", {});
        for (size_t index = 0; index < ports.size(); ++index) {
            commands += fmt::format(
                "add counter {0} {1}{2}\nadd chain {0} rules_{3}\nadd chain {0} connections\n"
                "add chain {0} port_{2} {{ type filter hook ingress device \"{4}\" priority {5}; }}\n",
                table_, counter_stem, index, ports[index].link, ports[index].interface, priority);
        }
    }
    nft_.run(commands + rules);
    unused_sets_.clear();
    ports_ = ports;
    rules_ = rules;
}

std::optional<std::vector<WireTable::Crossed>> WireTable::read_counts(bool reset) {
    std::vector<Json> counters = nft_.ask("list counters netdev", "counter");
    std::erase_if(counters, [this](const Json& counter) { return counter.at("table") != name_; });
    if (counters.empty()) return std::nullopt;
    if (reset) counters = nft_.ask("reset counters table " + table_, "counter");
    std::vector<Crossed> counts;
    for (const Json& counter : counters) {
        const std::string name = counter.at("name");
        const auto port = name.starts_with(counter_stem)
                              ? parse_number<uint8_t>(name.substr(counter_stem.size()))
                              : std::nullopt;
        if (!port) continue;
        counts.resize(std::max<size_t>(counts.size(), *port + 1));
        const uint64_t packets = counter.at("packets");
        // The kernel counts from the IP header on.
        counts[*port] = {packets, counter.at("bytes").get<uint64_t>() + packets * ETH_HLEN};
    }
    return counts;
}

void WireTable::remove() {
    forget();
    unused_sets_.clear();
    for (const Json& table : nft_.ask("list tables netdev", "table")) {
        if (table.at("name") == name_) nft_.run("delete table " + table_);
    }
}

}  // namespace idslb
