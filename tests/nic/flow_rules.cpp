// The emulated NIC's rte_flow operations.
#include <rte_flow_driver.h>

#include <algorithm>

#include "nic.hpp"
#include "vdev.hpp"

void require(bool condition, const char* reason, int code) {
    if (!condition) throw Refusal{code, reason};
}

namespace {

using Disposition = rte_flow::Disposition;

constexpr size_t ice_counters = 256;

// An item's spec and mask.
template <typename Item>
std::pair<Item, Item> read_item(const rte_flow_item& item) {
    require(item.last == nullptr, "ranges are not supported");
    if (item.spec == nullptr) return {};
    require(item.mask != nullptr, "this emulation has no default masks");
    return {*static_cast<const Item*>(item.spec), *static_cast<const Item*>(item.mask)};
}

template <typename Item>
Masked read_header(const rte_flow_item& item) {
    const auto [spec, mask] = read_item<Item>(item);
    Masked masked;
    for (size_t i = 0; i < sizeof spec.hdr; ++i) {
        masked.mask.push_back(reinterpret_cast<const uint8_t*>(&mask.hdr)[i]);
        masked.spec.push_back(reinterpret_cast<const uint8_t*>(&spec.hdr)[i] & masked.mask.back());
    }
    return masked;
}

Pattern read_pattern(const rte_flow_item* item) {
    Pattern pattern;
    for (; item->type != RTE_FLOW_ITEM_TYPE_END; ++item) {
        if (item->type == RTE_FLOW_ITEM_TYPE_ETH) {
            const auto [spec, mask] = read_item<rte_flow_item_eth>(*item);
            pattern.destination = read_header<rte_flow_item_eth>(*item);
            if (mask.has_vlan != 0) pattern.tagged = spec.has_vlan != 0;
        } else if (item->type == RTE_FLOW_ITEM_TYPE_VLAN) {
            const auto [spec, mask] = read_item<rte_flow_item_vlan>(*item);
            pattern.vlans.emplace_back(be16toh(spec.hdr.vlan_tci & mask.hdr.vlan_tci),
                                       be16toh(mask.hdr.vlan_tci));
            if (mask.has_more_vlan != 0) pattern.more_vlans = spec.has_more_vlan != 0;
        } else if (item->type == RTE_FLOW_ITEM_TYPE_IPV4 || item->type == RTE_FLOW_ITEM_TYPE_IPV6) {
            pattern.version = item->type == RTE_FLOW_ITEM_TYPE_IPV4 ? 4 : 6;
            pattern.ip = pattern.version == 4 ? read_header<rte_flow_item_ipv4>(*item)
                                              : read_header<rte_flow_item_ipv6>(*item);
            if (pattern.version == 6) {
                const auto [spec, mask] = read_item<rte_flow_item_ipv6>(*item);
                if (mask.has_frag_ext != 0) pattern.fragment = spec.has_frag_ext != 0;
            }
        } else if (item->type == RTE_FLOW_ITEM_TYPE_SCTP) {
            pattern.protocol = IPPROTO_SCTP;
        } else {
            require((item->type == RTE_FLOW_ITEM_TYPE_TCP || item->type == RTE_FLOW_ITEM_TYPE_UDP) &&
                        pattern.version != 0,
                    "unsupported item");
            pattern.protocol = item->type == RTE_FLOW_ITEM_TYPE_TCP ? IPPROTO_TCP : IPPROTO_UDP;
            pattern.transport = pattern.protocol == IPPROTO_TCP ? read_header<rte_flow_item_tcp>(*item)
                                                                : read_header<rte_flow_item_udp>(*item);
        }
    }
    return pattern;
}

void read_action(const rte_flow_action& action, rte_flow& rule) {
    if (action.type == RTE_FLOW_ACTION_TYPE_COUNT) {
        rule.counts = true;
        return;
    }
    if (action.type == RTE_FLOW_ACTION_TYPE_AGE) {
        rule.age = *static_cast<const rte_flow_action_age*>(action.conf);
        return require(rule.age->timeout != 0, "the age timeout is zero", EINVAL);
    }
    require(rule.disposition == Disposition::none, "more than one fate action", EINVAL);
    if (action.type == RTE_FLOW_ACTION_TYPE_DROP) {
        rule.disposition = Disposition::drop;
    } else if (action.type == RTE_FLOW_ACTION_TYPE_QUEUE) {
        rule.disposition = Disposition::queue;
        rule.target = static_cast<const rte_flow_action_queue*>(action.conf)->index;
    } else if (action.type == RTE_FLOW_ACTION_TYPE_JUMP) {
        rule.disposition = Disposition::jump;
        rule.target = static_cast<const rte_flow_action_jump*>(action.conf)->group;
    } else {
        require(action.type == RTE_FLOW_ACTION_TYPE_RSS, "unsupported action");
        const auto& rss = *static_cast<const rte_flow_action_rss*>(action.conf);
        rule.disposition = rss.queue_num != 0 ? Disposition::rss : Disposition::hash_only;
        rule.rss = {{rss.key, rss.key + rss.key_len}, rss.types, {rss.queue, rss.queue + rss.queue_num}};
    }
}

rte_flow read_rule(const Nic& nic, const rte_flow_attr* attributes, const rte_flow_item* items,
                   const rte_flow_action* action) {
    require(attributes->ingress != 0 && attributes->egress == 0 && attributes->transfer == 0,
            "only ingress rules are supported");
    rte_flow rule;
    rule.attributes = *attributes;
    rule.pattern = read_pattern(items);
    for (; action->type != RTE_FLOW_ACTION_TYPE_END; ++action) read_action(*action, rule);
    require(rule.disposition != Disposition::none, "no fate action", EINVAL);
    require(rule.disposition != Disposition::queue || nic.rx.contains(static_cast<uint16_t>(rule.target)),
            "no such queue", EINVAL);
    translate_rule(nic, rule);
    return rule;
}

template <typename Action>
int guarded(rte_eth_dev* device, rte_flow_error* error, Action action) {
    const std::scoped_lock guard(Nic::lock);
    try {
        return action(state_of<Nic>(device));
    } catch (const Refusal& refusal) {
        return rte_flow_error_set(error, refusal.code, RTE_FLOW_ERROR_TYPE_UNSPECIFIED, nullptr,
                                  refusal.reason);
    }
}

std::list<rte_flow>::iterator find_rule(Nic& nic, const rte_flow* handle) {
    const auto found =
        std::ranges::find_if(nic.rules, [handle](const rte_flow& rule) { return &rule == handle; });
    require(found != nic.rules.end(), "no such rule", ENOENT);
    return found;
}

rte_flow* create(rte_eth_dev* device, const rte_flow_attr* attributes, const rte_flow_item* items,
                 const rte_flow_action* actions, rte_flow_error* error) {
    if (state_of<Nic>(device).model != Model::mlx5) idslb::sleep_for(3 * idslb::millisecond);
    rte_flow* made = nullptr;
    guarded(device, error, [&](Nic& nic) {
        ++nic.rules_refused;
        require(nic.started, "the port is stopped", ENODEV);
        rte_flow rule = read_rule(nic, attributes, items, actions);
        // On i40e this turns off the RSS that was configured, even if the rule then fails.
        if (rule.disposition == Disposition::hash_only) nic.rss.types = 0;
        require(nic.failing_call != "flow_create", "told to fail", EIO);
        require(nic.rules.size() < nic.rule_capacity, "the table is full", ENOSPC);
        const bool counter_free =
            nic.model != Model::ice ||
            std::cmp_less(std::ranges::count(nic.rules, true, &rte_flow::counts), ice_counters);
        require(!rule.counts || counter_free, "no counter is free", ENOSPC);
        allocate_for_rule(nic, rule);
        --nic.rules_refused;
        rule.last_hit = rule.last_refresh = idslb::monotonic_time();
        made = &nic.rules.emplace_back(std::move(rule));
        return 0;
    });
    return made;
}

int query(rte_eth_dev* device, rte_flow* handle, const rte_flow_action* action, void* data,
          rte_flow_error* error) {
    return guarded(device, error, [=](Nic& nic) {
        rte_flow& rule = *find_rule(nic, handle);
        require(action->type == RTE_FLOW_ACTION_TYPE_COUNT && rule.counts, "the rule has no counter", EINVAL);
        // mlx5 answers from a copy that it refreshes once a second.
        if (const auto now = idslb::monotonic_time();
            nic.model != Model::mlx5 || now - rule.last_refresh >= idslb::second) {
            rule.visible = rule.live;
            rule.last_refresh = now;
        }
        auto& count = *static_cast<rte_flow_query_count*>(data);
        count.hits_set = 1;
        count.hits = nic.fault == "counts_nothing" ? 0 : rule.visible[0];
        count.bytes_set = nic.model == Model::mlx5 ? 1 : 0;
        count.bytes = nic.model == Model::mlx5 ? rule.visible[1] : 0xbadbadbad;
        return 0;
    });
}

int get_aged(rte_eth_dev* device, void** contexts, uint32_t most, rte_flow_error* error) {
    return guarded(device, error, [=](Nic& nic) {
        require(nic.model == Model::mlx5, "no ageing");
        uint32_t count = 0;
        for (rte_flow& rule : nic.rules) {
            if (!rule.age || nic.fault == "never_ages" ||
                idslb::monotonic_time() - rule.last_hit < rule.age->timeout * idslb::second)
                continue;
            if (most != 0 && count == most) break;
            if (most != 0) contexts[count] = rule.age->context != nullptr ? rule.age->context : &rule;
            ++count;
        }
        return static_cast<int>(count);
    });
}

}  // namespace

// mlx5 promises that a destroyed rule is gone only after this (mlx5/rte_pmd_mlx5.h:46).
extern "C" int rte_pmd_mlx5_sync_flow(uint16_t port, uint32_t /*domains*/) {
    const std::scoped_lock guard(Nic::lock);
    Nic::all.at(port)->destroyed_rules.clear();
    return 0;
}

const rte_flow_ops* flow_operations() {
    static const rte_flow_ops operations = [] {
        rte_flow_ops made{};
        made.validate = [](rte_eth_dev* device, const rte_flow_attr* attributes, const rte_flow_item* items,
                           const rte_flow_action* actions, rte_flow_error* error) {
            return guarded(device, error, [=](Nic& nic) {
                read_rule(nic, attributes, items, actions);
                return 0;
            });
        };
        made.destroy = [](rte_eth_dev* device, rte_flow* handle, rte_flow_error* error) {
            return guarded(device, error, [handle](Nic& nic) {
                const auto rule = find_rule(nic, handle);
                rule->gone_at = idslb::monotonic_time() + 5 * idslb::second;
                nic.destroyed_rules.splice(nic.destroyed_rules.end(), nic.rules, rule);
                if (nic.model != Model::mlx5) nic.destroyed_rules.clear();
                return 0;
            });
        };
        made.create = create;
        made.query = query;
        made.get_aged_flows = get_aged;
        return made;
    }();
    return &operations;
}
