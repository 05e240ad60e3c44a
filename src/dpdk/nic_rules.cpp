#include "dpdk/nic_rules.hpp"

#include <dlfcn.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>

#include <cstring>

#include "packet/parsed_packet.hpp"

namespace idslb {

namespace {

constexpr uint32_t own_group = 1;
constexpr uint32_t ice_flow_director = 2;
enum Priority : uint32_t { static_rule, single_flow, last_resort };

template <typename Item>
struct Masked {
    Item spec{};
    Item mask{};
};

void put_address(const std::optional<Prefix>& prefix, void* spec, void* mask, size_t size) {
    if (!prefix) return;
    for (const auto& [bits, field] :
         {std::pair(prefix->bits, spec), std::pair(Prefix::mask(prefix->length), mask)}) {
        const Ipv6Address wire{htobe64(bits[0]), htobe64(bits[1])};
        std::memcpy(field, wire.data(), size);
    }
}

// The IP protocol is left to the TCP or UDP item: Intel's drivers refuse a mask on it.
class Items : Pinned {
public:
    Items(const NicRuleSpec& rule, RuleMatching matching) {
        // Fragments are always inspected. Intel's rules never match them, and take no such mask.
        if (matching == RuleMatching::masks) {
            ipv4_.mask.hdr.fragment_offset = htobe16(RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK);
            ipv6_.mask.has_frag_ext = 1;
        }
        if (rule.exact) {
            ethernet_.spec.has_vlan = rule.vlan ? 1 : 0;
            ethernet_.mask.has_vlan = 1;
            add(RTE_FLOW_ITEM_TYPE_ETH, ethernet_);
            tcp_.mask.hdr.tcp_flags = tcp::syn | tcp::fin | tcp::rst;
        } else {
            items_[count_++].type = RTE_FLOW_ITEM_TYPE_ETH;
        }
        if (rule.exact && rule.vlan) {
            vlan_.spec.hdr.vlan_tci = htobe16(*rule.vlan);
            vlan_.mask.hdr.vlan_tci = htobe16(0xfff);
            vlan_.mask.has_more_vlan = 1;
            add(RTE_FLOW_ITEM_TYPE_VLAN, vlan_);
        }
        const FlowPattern& pattern = rule.pattern;
        pattern.ipv6 == true ? add_ip(RTE_FLOW_ITEM_TYPE_IPV6, ipv6_, pattern)
                             : add_ip(RTE_FLOW_ITEM_TYPE_IPV4, ipv4_, pattern);
        pattern.protocol == IPPROTO_TCP ? add_ports(RTE_FLOW_ITEM_TYPE_TCP, tcp_, pattern)
                                        : add_ports(RTE_FLOW_ITEM_TYPE_UDP, udp_, pattern);
    }

    const rte_flow_item* get() const { return items_.data(); }

private:
    template <typename Item>
    void add(rte_flow_item_type type, const Masked<Item>& item) {
        items_[count_++] = {type, &item.spec, nullptr, &item.mask};
    }

    template <typename Item>
    void add_ip(rte_flow_item_type type, Masked<Item>& item, const FlowPattern& pattern) {
        put_address(pattern.addresses[0], &item.spec.hdr.src_addr, &item.mask.hdr.src_addr,
                    sizeof item.spec.hdr.src_addr);
        put_address(pattern.addresses[1], &item.spec.hdr.dst_addr, &item.mask.hdr.dst_addr,
                    sizeof item.spec.hdr.dst_addr);
        add(type, item);
    }

    template <typename Item>
    void add_ports(rte_flow_item_type type, Masked<Item>& item, const FlowPattern& pattern) {
        item.spec.hdr.src_port = htobe16(pattern.ports[0].value_or(0));
        item.spec.hdr.dst_port = htobe16(pattern.ports[1].value_or(0));
        item.mask.hdr.src_port = pattern.ports[0] ? UINT16_MAX : 0;
        item.mask.hdr.dst_port = pattern.ports[1] ? UINT16_MAX : 0;
        add(type, item);
    }

    Masked<rte_flow_item_eth> ethernet_;
    Masked<rte_flow_item_vlan> vlan_;
    Masked<rte_flow_item_ipv4> ipv4_;
    Masked<rte_flow_item_ipv6> ipv6_;
    Masked<rte_flow_item_tcp> tcp_;
    Masked<rte_flow_item_udp> udp_;
    std::array<rte_flow_item, 5> items_{};
    size_t count_ = 0;
};

// From the ranges kept for documentation, so that it catches nothing in its moment on the NIC.
FlowPattern trial_pattern(const char* source, const char* destination) {
    return {{Prefix::parse(source), Prefix::parse(destination)},
            {9, 9},
            IPPROTO_TCP,
            Prefix::parse(source)->ipv6};
}

// Drivers are plugins, so a function of theirs is looked up in the library that receives for the port.
void* driver_function(uint16_t port, std::string_view name) {
    Dl_info driver{};
    if (name.empty() || dladdr(reinterpret_cast<void*>(rte_eth_fp_ops[port].rx_pkt_burst), &driver) == 0)
        return nullptr;
    void* library = dlopen(driver.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    return library != nullptr ? dlsym(library, std::string(name).c_str()) : nullptr;
}

// The heap cannot grow, and a worker needs some of it to start.
bool heap_has_room() {
    constexpr size_t kept_free = 256 << 10;
    void* trial = rte_malloc("trial", kept_free, 0);
    rte_free(trial);
    return trial != nullptr;
}

}  // namespace

std::vector<std::string> NicAbilities::names() const {
    std::vector<std::string> found;
    for (const auto& [has, name] : {std::pair(drop, "drop"),
                                    {hairpin, "hairpin"},
                                    {count, "count"},
                                    {age, "age"},
                                    {exact, "exact"},
                                    {prefixes, "prefixes"},
                                    {ipv6, "ipv6"}}) {
        if (has) found.emplace_back(name);
    }
    return found;
}

void NicRules::Destroy::operator()(rte_flow* rule) const {
    rte_flow_error error{};
    rte_flow_destroy(port, rule, &error);
}

NicRules::NicRules(uint16_t port, const DriverFacts& facts, const Spread& spread,
                   const std::vector<Destination>& destinations, std::vector<uint16_t> hairpin_queues)
    : port_(port),
      facts_(facts),
      hairpin_queues_(std::move(hairpin_queues)),
      barrier_(reinterpret_cast<Barrier*>(driver_function(port, facts.barrier))) {
    if (facts.matching == RuleMatching::masks && open_own_group(spread, destinations)) group_ = own_group;
    probe();
    await_changes();
}

// mlx5 inserts slowly in group 0. What misses in a later group would not get the port's RSS.
bool NicRules::open_own_group(const Spread& spread, const std::vector<Destination>& destinations) {
    std::array<rte_flow_item, 2> items{{{RTE_FLOW_ITEM_TYPE_ETH, nullptr, nullptr, nullptr}, {}}};
    const rte_flow_action_rss rss{RTE_ETH_HASH_FUNCTION_DEFAULT,
                                  0,
                                  spread.types,
                                  static_cast<uint32_t>(spread.key.size()),
                                  static_cast<uint32_t>(spread.queues.size()),
                                  spread.key.data(),
                                  spread.queues.data()};
    const rte_flow_action_queue first{0};
    catch_all_ = create(port_, own_group, last_resort, items.data(),
                        {spread.queues.empty() ? rte_flow_action{RTE_FLOW_ACTION_TYPE_QUEUE, &first}
                                               : rte_flow_action{RTE_FLOW_ACTION_TYPE_RSS, &rss}});
    const rte_flow_action_jump jump{own_group};
    for (const Destination& destination : destinations) {
        Masked<rte_flow_item_eth> ethernet;
        ethernet.spec.hdr.dst_addr = destination.address;
        ethernet.mask.hdr.dst_addr = destination.mask;
        items[0] = {RTE_FLOW_ITEM_TYPE_ETH, &ethernet.spec, nullptr, &ethernet.mask};
        if (catch_all_ &&
            jumps_.emplace_back(create(port_, 0, 0, items.data(), {{RTE_FLOW_ACTION_TYPE_JUMP, &jump}})))
            continue;
        jumps_.clear();
        await_changes();
        catch_all_.reset();
    }
    return catch_all_ != nullptr;
}

void NicRules::probe() {
    const FlowPattern flow = trial_pattern("192.0.2.0", "192.0.2.255");
    const auto takes = [this](const NicRuleSpec& spec) { return add(spec) != nullptr; };
    NicAbilities& can = abilities_;
    can.count = takes({.pattern = flow, .count = true});
    if (!can.count && !catch_all_) {
        group_ = ice_flow_director;
        can.count = facts_.matching == RuleMatching::whole_fields && takes({.pattern = flow, .count = true});
        if (!can.count) group_ = 0;
    }
    can.drop = can.count || takes({.pattern = flow});
    if (!can.drop) return;
    can.ipv6 = takes({.pattern = trial_pattern("2001:db8::", "2001:db8::1"), .count = can.count});
    // Even for a moment, a rule whose masks are ignored would take other people's traffic.
    if (facts_.matching != RuleMatching::masks) return;
    can.late_counts = can.count;
    can.age = takes({.pattern = flow, .count = can.count, .age_seconds = 1});
    can.exact = takes({.pattern = flow, .exact = true}) && takes({.pattern = flow, .exact = true, .vlan = 1});
    can.hairpin = !hairpin_queues_.empty() && takes({.pattern = flow,
                                                     .forward = true,
                                                     .count = can.count,
                                                     .exact = can.exact,
                                                     .age_seconds = can.age ? 1U : 0U});
    can.prefixes = takes({.pattern = trial_pattern("192.0.2.0/31", "192.0.2.254/31"), .is_static = true});
}

NicRules::Rule NicRules::create(uint16_t port, uint32_t group, uint32_t priority, const rte_flow_item* items,
                                std::vector<rte_flow_action> actions) {
    rte_flow_attr attributes{};
    attributes.group = group;
    attributes.priority = priority;
    attributes.ingress = 1;
    actions.push_back({});
    rte_flow_error error{};
    return {rte_flow_create(port, &attributes, items, actions.data(), &error), Destroy{port}};
}

NicRules::Rule NicRules::add(const NicRuleSpec& spec) const {
    if (facts_.heap_per_rule != 0 && !heap_has_room()) return {};
    const rte_flow_action_count counter{};
    rte_flow_action_age age{};
    age.timeout = spec.age_seconds;
    age.context = spec.age_context;
    rte_flow_action_rss hairpin{};
    hairpin.types = RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP;
    hairpin.queue_num = static_cast<uint32_t>(hairpin_queues_.size());
    hairpin.queue = hairpin_queues_.data();
    std::vector<rte_flow_action> actions;
    if (spec.count) actions.push_back({RTE_FLOW_ACTION_TYPE_COUNT, &counter});
    if (spec.age_seconds != 0) actions.push_back({RTE_FLOW_ACTION_TYPE_AGE, &age});
    actions.push_back(spec.forward ? rte_flow_action{RTE_FLOW_ACTION_TYPE_RSS, &hairpin}
                                   : rte_flow_action{RTE_FLOW_ACTION_TYPE_DROP, nullptr});
    return create(port_, group_, catch_all_ && !spec.is_static ? single_flow : static_rule,
                  Items(spec, facts_.matching).get(), std::move(actions));
}

void NicRules::await_changes() const {
    constexpr uint32_t ingress = 1;  // MLX5_DOMAIN_BIT_NIC_RX
    if (barrier_ != nullptr) barrier_(port_, ingress);
}

std::optional<NicCount> NicRules::read(const Rule& rule) const {
    const std::array<rte_flow_action, 2> actions{{{RTE_FLOW_ACTION_TYPE_COUNT, nullptr}, {}}};
    rte_flow_query_count count{};
    rte_flow_error error{};
    if (rte_flow_query(port_, rule.get(), actions.data(), &count, &error) != 0) return std::nullopt;
    return NicCount{count.hits_set != 0 ? count.hits : 0,
                    count.bytes_set != 0 ? std::optional(count.bytes) : std::nullopt};
}

std::vector<void*> NicRules::aged() const {
    rte_flow_error error{};
    std::vector<void*> contexts(
        abilities_.age ? std::max(rte_flow_get_aged_flows(port_, nullptr, 0, &error), 0) : 0);
    if (!contexts.empty()) {
        contexts.resize(std::max(
            rte_flow_get_aged_flows(port_, contexts.data(), static_cast<uint32_t>(contexts.size()), &error),
            0));
    }
    return contexts;
}

}  // namespace idslb
