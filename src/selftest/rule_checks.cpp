// Each kind of NIC rule, against frames that it must and must not match.
#include "selftest/checks.hpp"

namespace idslb {
namespace {

using Probes = std::vector<Probe>;

const NicRules& rules_that_can(Cable& cable, unsigned end, bool NicAbilities::* ability) {
    const NicRules* rules = cable.rules(end);
    skip_unless(rules != nullptr, "the appliance puts no rules in this port");
    skip_unless(rules->abilities().*ability, "the port does not offer it");
    return *rules;
}

NicRules::Rule add_rule(const NicRules& rules, const NicRuleSpec& spec) {
    NicRules::Rule rule = rules.add(spec);
    expect(rule != nullptr, "the port refused a rule of a kind that it had accepted");
    rules.await_changes();
    return rule;
}

// Flips the address's bit number `bit`, counting from 1.
void flip(Prefix& host, unsigned bit) {
    host.bits.at((bit - 1) / 64) ^= 1ULL << (63 - (bit - 1) % 64);
}

Probes fragments_of(const Probe& flow) {
    return {flow.but("a first fragment", [](Probe& p) { p.part = Probe::Part::first_fragment; }),
            flow.but("a later fragment", [](Probe& p) { p.part = Probe::Part::later_fragment; })};
}

Probes near_misses(const Probe& flow) {
    Probes probes = fragments_of(flow);
    probes.insert(
        probes.end(),
        {flow.reversed(), flow.but("another source", [](Probe& p) { flip(p.hosts[0], p.hosts[0].length); }),
         flow.but("another destination", [](Probe& p) { flip(p.hosts[1], p.hosts[1].length); }),
         flow.but("another source port", [](Probe& p) { ++p.ports[0]; }),
         flow.but("another destination port", [](Probe& p) { ++p.ports[1]; }),
         flow.but("another protocol", [](Probe& p) { p.protocol ^= IPPROTO_TCP ^ IPPROTO_UDP; })});
    return probes;
}

// A frame that a hairpin rule matches leaves by the other port, and so comes round until the rule goes.
void try_one_rule(Cable& cable, unsigned end, const NicRuleSpec& spec, const Probes& matches,
                  const Probes& others) {
    const NicRules& rules = *cable.rules(end);
    Probes probes = matches;
    probes.insert(probes.end(), others.begin(), others.end());
    Cable::Batch batch = cable.prepare(end, probes);
    NicRules::Rule rule = add_rule(rules, spec);
    cable.send(end, batch.frames);
    cable.await(batch, matches.size(), probes.size());
    sleep_for(30 * millisecond);
    cable.collect(batch);
    rule.reset();
    rules.await_changes();
    for (size_t i = 0; i < probes.size(); ++i) {
        expect(batch.arrivals[i].has_value() == (i >= matches.size()), "the rule {} {}",
               batch.arrivals[i] ? "missed" : "also took", probes[i].name);
    }
    if (spec.forward) {
        expect(cable.await(batch, 0, matches.size()), "a frame was not forwarded");
        expect(std::ranges::all_of(batch.arrivals, [](const auto& arrival) { return arrival->is_intact; }),
               "a frame was changed");
    }
    expect(cable.exchange(end, matches).arrived() == matches.size(), "a rule that was removed still matches");
}

// As the appliance makes it, and as it does once counters run out: ice puts those in different tables.
void try_rule(Cable& cable, unsigned end, NicRuleSpec spec, const Probes& matches, const Probes& others) {
    const NicAbilities& can = cable.rules(end)->abilities();
    spec.age_seconds = can.age && !spec.is_static ? 60 : 0;
    spec.count = can.count;
    try_one_rule(cable, end, spec, matches, others);
    if (std::exchange(spec.count, false)) try_one_rule(cable, end, spec, matches, others);
}

template <bool ipv6>
std::string check_flow_rule(Cable& cable, unsigned end) {
    rules_that_can(cable, end, ipv6 ? &NicAbilities::ipv6 : &NicAbilities::drop);
    for (const uint8_t protocol : {IPPROTO_TCP, IPPROTO_UDP}) {
        const Probe flow = Probe::of_flow(10, ipv6, protocol);
        try_rule(cable, end, {.pattern = flow.pattern()}, {flow}, near_misses(flow));
    }
    return "it drops one direction of one flow";
}

template <bool forward>
std::string check_exact_rule(Cable& cable, unsigned end) {
    rules_that_can(cable, end, &NicAbilities::exact);
    if (forward) rules_that_can(cable, end, &NicAbilities::hairpin);
    const Probe plain = Probe::of_flow(11);
    const Probe tagged = plain.but("a frame in VLAN 5", [](Probe& p) { p.tags = {{Probe::dot1q, 5}}; });
    for (const Probe& flow : {plain, tagged}) {
        const bool has_tag = !flow.tags.empty();
        const Probe longest =
            flow.but("a long frame", [&](Probe& p) { p.least_length = cable.port(end).traits().mtu - 4; });
        try_rule(cable, end,
                 {.pattern = flow.pattern(),
                  .forward = forward,
                  .exact = true,
                  .vlan = has_tag ? std::optional<uint16_t>(5) : std::nullopt},
                 {flow, longest},
                 {has_tag ? plain : tagged,
                  flow.but("a frame in another VLAN", [](Probe& p) { p.tags = {{Probe::dot1q, 6}}; }),
                  flow.but("a frame with two tags",
                           [](Probe& p) { p.tags = {{Probe::dot1q, 5}, {Probe::dot1q, 5}}; }),
                  flow.but("a SYN", [](Probe& p) { p.tcp_flags = tcp::syn; }),
                  flow.but("a FIN", [](Probe& p) { p.tcp_flags |= tcp::fin; }),
                  flow.but("a reset", [](Probe& p) { p.tcp_flags |= tcp::rst; })});
    }
    return forward ? "the NIC forwards a flow intact" : "it tells VLANs apart, and leaves SYN, FIN and RST";
}

std::string check_prefix_rule(Cable& cable, unsigned end) {
    const NicRules& rules = rules_that_can(cable, end, &NicAbilities::prefixes);
    for (const bool ipv6 : {false, true}) {
        if (ipv6 && !rules.abilities().ipv6) break;
        const Probe flow = Probe::of_flow(12, ipv6);
        const auto length = static_cast<uint8_t>(flow.hosts[0].length - 11);
        Probes others = fragments_of(flow);
        others.push_back(flow.reversed());
        others.push_back(flow.but("a host outside the network", [=](Probe& p) { flip(p.hosts[0], length); }));
        others.push_back(flow.but("another protocol", [](Probe& p) { p.protocol = IPPROTO_UDP; }));
        try_rule(
            cable, end,
            {.pattern = {{flow.hosts[0].shortened(length)}, {}, flow.protocol, ipv6}, .is_static = true},
            {flow, flow.but("another host of the network", [=](Probe& p) { flip(p.hosts[0], length + 1); })},
            others);
    }
    return "it takes one network, and no fragments";
}

std::string check_rule_counters(Cable& cable, unsigned end) {
    constexpr size_t frames = 50;
    const NicRules& rules = rules_that_can(cable, end, &NicAbilities::count);
    const Probe flow = Probe::of_flow(13);
    const NicRules::Rule rule = add_rule(rules, {.pattern = flow.pattern(), .count = true});
    cable.send(end, cable.prepare(end, Probes(frames, flow)).frames);
    uint64_t counted = 0;
    Cable::wait_until([&] { return (counted = rules.read(rule).value_or(NicCount()).packets) >= frames; });
    expect(counted == frames, "a rule counted {} of {} frames", counted, frames);
    return "a rule counts what it takes";
}

std::string check_rule_ageing(Cable& cable, unsigned end) {
    const NicRules& rules = rules_that_can(cable, end, &NicAbilities::age);
    const NicRules::Rule rule =
        add_rule(rules, {.pattern = Probe::of_flow(14).pattern(), .age_seconds = 1, .age_context = &cable});
    expect(Cable::wait_until([&] { return std::ranges::count(rules.aged(), &cable) != 0; }, 5 * second),
           "an idle rule was not reported");
    return "an idle rule is reported";
}

std::string check_rule_insertion(Cable& cable, unsigned end) {
    constexpr size_t fewest = 64;
    constexpr size_t most = 4096;
    const NicRules& rules = rules_that_can(cable, end, &NicAbilities::drop);
    std::vector<NicRules::Rule> added;
    const Nanoseconds start = monotonic_time();
    while (added.size() < fewest || (added.size() < most && monotonic_time() - start < second / 2)) {
        NicRules::Rule rule = rules.add({.pattern = Probe::of_flow(1000 + added.size()).pattern(),
                                         .count = rules.abilities().count && added.size() < fewest});
        if (!rule) break;
        added.push_back(std::move(rule));
    }
    const size_t count = added.size();
    const uint64_t rate = count * second / (monotonic_time() - start);
    added.clear();
    rules.await_changes();
    expect(count >= fewest, "the port took only {} rules", count);
    return fmt::format("{} rules a second, over {} rules", rate, count);
}

std::string check_rss_with_rules(Cable& cable, unsigned end) {
    rules_that_can(cable, end, &NicAbilities::drop);
    return check_rss_symmetry(cable, end);
}

}  // namespace

std::vector<Check> rule_checks() {
    constexpr const char* off =
        R"(Leave bypass.hardware at "off" with this NIC, and report the output of --json)";
    return {{"rss with rules", check_rss_with_rules, off},
            {"ipv4 rule", check_flow_rule<false>, off},
            {"ipv6 rule", check_flow_rule<true>, off},
            {"exact rule", check_exact_rule<false>, off},
            {"prefix rule", check_prefix_rule, off},
            {"hairpin", check_exact_rule<true>, off},
            {"rule counters", check_rule_counters, off},
            {"rule ageing", check_rule_ageing, off},
            {"rule insertion", check_rule_insertion,
             "Offload will help little. Stop other programs that put rules in this NIC"}};
}

}  // namespace idslb
