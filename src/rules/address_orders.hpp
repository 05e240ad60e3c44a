#pragma once

#include <memory>
#include <vector>

#include "packet/prefix.hpp"
#include "rules/rule_id.hpp"

namespace idslb {

// The latest order on each prefix. As in AddressSet, a lookup tries only the lengths that occur near an
// address. Copies share their parts, so a change costs the same however many prefixes there are.
class AddressOrders {
public:
    struct Entry {
        uint64_t serial = 0;  // 0 for none
        RuleId id = no_rule;
        bool blocks = false;
    };

    void set(const Prefix& prefix, Entry entry);
    // Of those that hold either address, if it is later than `latest`.
    void find_later(const FlowName& flow, bool only_blocks, Entry& latest) const;

private:
    struct Part;
    using Parts = std::vector<std::shared_ptr<Part>>;

    std::shared_ptr<Parts> parts_;
};

}  // namespace idslb
