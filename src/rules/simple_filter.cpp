#include "rules/simple_filter.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "rules/filter.hpp"

namespace idslb {

namespace {

using Alternatives = std::vector<FlowPattern>;
constexpr size_t max_patterns = 64;
constexpr unsigned deepest_brackets = 8;

Alternatives either(Alternatives left, const Alternatives& right) {
    for (const FlowPattern& pattern : right) {
        if (std::ranges::find(left, pattern) == left.end()) left.push_back(pattern);
    }
    return left;
}

Alternatives both(const Alternatives& left, const Alternatives& right) {
    Alternatives result;
    for (const FlowPattern& one : left) {
        for (const FlowPattern& other : right) {
            if (const auto common = one.intersect(other)) result.push_back(*common);
        }
    }
    return result;
}

class Reader {
public:
    explicit Reader(std::string_view text) : words_(words_of_filter(text)) {}
    bool at_end() const { return next_ == words_.size(); }

    // In tcpdump's syntax "and" binds no tighter than "or".
    std::optional<Alternatives> expression(unsigned depth) {
        auto result = term(depth);
        while (result && result->size() <= max_patterns) {
            const bool is_and = take("and") || take("&&");
            if (!is_and && !take("or") && !take("||")) return result;
            const auto right = term(depth);
            if (!right) break;
            result = is_and ? both(*result, *right) : either(*result, *right);
        }
        return std::nullopt;
    }

private:
    bool take(std::string_view word) {
        if (at_end() || words_[next_] != word) return false;
        ++next_;
        return true;
    }

    std::string operand() { return at_end() ? "" : words_[next_++]; }

    std::optional<Alternatives> term(unsigned depth) {
        if (!take("(")) return primitive();
        const auto inside = depth < deepest_brackets ? expression(depth + 1) : std::nullopt;
        return take(")") ? inside : std::nullopt;
    }

    std::optional<Alternatives> primitive() {
        FlowPattern pattern;
        if (take("tcp")) {
            pattern.protocol = IPPROTO_TCP;
        } else if (take("udp")) {
            pattern.protocol = IPPROTO_UDP;
        } else if (const bool ipv6 = take("ip6"); ipv6 || take("ip")) {
            pattern.ipv6 = ipv6;
        }
        const bool source = take("src");
        const bool destination = !source && take("dst");
        if (take("port")) {
            const std::string number = operand();
            pattern.ports[0] = parse_number<uint16_t>(number);
            if (!pattern.ports[0] || number.starts_with('0')) return std::nullopt;  // which would be octal
        } else if (take("host") || take("net") || source || destination) {
            pattern.addresses[0] = Prefix::parse(operand());
            if (!pattern.addresses[0]) return std::nullopt;
            pattern.ipv6 = pattern.addresses[0]->ipv6;
        } else {
            return pattern != FlowPattern() ? std::optional(Alternatives{pattern}) : std::nullopt;
        }
        if (source || destination) return Alternatives{source ? pattern : pattern.mirrored()};
        return Alternatives{pattern, pattern.mirrored()};
    }

    std::vector<std::string> words_;
    size_t next_ = 0;
};

}  // namespace

std::optional<std::vector<FlowPattern>> patterns_of_filter(std::string_view text) {
    Reader reader(text);
    if (reader.at_end()) return Alternatives(1);
    const auto forward = reader.expression(0);
    if (!forward || !reader.at_end()) return std::nullopt;
    Alternatives all;
    for (const FlowPattern& pattern : *forward) all = either(std::move(all), {pattern, pattern.mirrored()});
    return all;
}

}  // namespace idslb
