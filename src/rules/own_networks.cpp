#include "rules/own_networks.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "config/suricata_yaml.hpp"

namespace idslb {
namespace {

std::string prefix_as_written(const Prefix& prefix) {
    const Ipv6Address wire{htobe64(prefix.bits[0]), htobe64(prefix.bits[1])};
    std::array<char, INET6_ADDRSTRLEN> address{};
    inet_ntop(prefix.ipv6 ? AF_INET6 : AF_INET, wire.data(), address.data(), address.size());
    return fmt::format("{}/{}", address.data(), prefix.length);
}

// Reads Suricata's address groups, such as "[$LAB, 10.0.0.0/8, ![10.1.0.0/16, 10.2.0.1]]".
class AddressGroupReader {
public:
    explicit AddressGroupReader(const SuricataYaml& yaml) : yaml_(yaml) {}

    void add_variable(std::string_view name, bool is_negated) {
        if (variables_left_ == 0) return;
        --variables_left_;
        const std::string key = fmt::format("vars.address-groups.{}", name);
        add_group(yaml_.get(key), is_negated);
        for (const std::string& item : yaml_.items(key)) add_group(yaml_.get(item), is_negated);
    }

    Networks networks;

private:
    void add_group(std::string_view text, bool is_negated) {
        std::vector<bool> open_lists{is_negated};
        bool has_sign = false;
        while (!(text = trim(text)).empty()) {
            const size_t length = text.find_first_of("[],!");
            const bool negates = open_lists.back() != has_sign;
            if (length != 0) add_item(trim(text.substr(0, length)), negates);
            if (text.front() == '[') open_lists.push_back(negates);
            if (text.front() == ']' && open_lists.size() > 1) open_lists.pop_back();
            has_sign = text.front() == '!' && !has_sign;
            text.remove_prefix(std::clamp<size_t>(length, 1, text.size()));
        }
    }

    void add_item(std::string_view item, bool is_negated) {
        if (item.starts_with('$')) return add_variable(item.substr(1), is_negated);
        std::vector<Prefix>& prefixes = is_negated ? networks.excluded : networks.included;
        try {
            std::ranges::copy(parse_address_list(item, ""), std::back_inserter(prefixes));
        } catch (const InputError&) {
            return;  // it is "any", or Suricata will refuse it
        }
    }

    const SuricataYaml& yaml_;
    unsigned variables_left_ = 1000;  // they may name each other in a circle
};

}  // namespace

Networks Networks::private_ranges() {
    return {parse_address_list("10.0.0.0/8\n172.16.0.0/12\n192.168.0.0/16\n100.64.0.0/10\nfc00::/7", "")};
}

Networks Networks::home_net_of(const SuricataYaml& yaml) {
    AddressGroupReader reader(yaml);
    reader.add_variable("HOME_NET", false);
    return reader.networks;
}

std::string Networks::covered_by(std::span<const Prefix> list) const {
    constexpr size_t most_told = 3;
    const auto share_an_address = [this](const Prefix& entry, const Prefix& network) {
        if (!entry.contains(network) && !network.contains(entry)) return false;
        const Prefix& shared = entry.length > network.length ? entry : network;
        return std::ranges::none_of(excluded,
                                    [&shared](const Prefix& hole) { return hole.contains(shared); });
    };
    std::vector<std::string> told;
    size_t count = 0;
    for (const Prefix& entry : list) {
        if (std::ranges::none_of(included, std::bind_front(share_an_address, entry))) continue;
        if (++count <= most_told) told.push_back(prefix_as_written(entry));
    }
    return join(told, ", ") + (count > most_told ? fmt::format(" and {} more", count - most_told) : "");
}

std::vector<std::string> warnings_of_home_net(const Settings& settings, const ListReader& lists) {
    if (lists.block_lists().empty()) return {};
    const auto yaml = SuricataYaml::read(settings);
    if (!yaml && !settings.suricata.launch) return {};
    if (!yaml)
        return {
            fmt::format("the block lists were not compared with HOME_NET, because Suricata could not read {}",
                        settings.suricata.config)};
    const Networks home = Networks::home_net_of(*yaml);
    std::vector<std::string> warnings;
    for (const ListReader::BlockList& list : lists.block_lists()) {
        if (const std::string covered = home.covered_by(list.prefixes); !covered.empty())
            warnings.push_back(fmt::format("{} covers addresses in HOME_NET of {}, with {}", list.origin,
                                           settings.suricata.config, covered));
    }
    return warnings;
}

}  // namespace idslb
