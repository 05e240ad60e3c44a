#pragma once

#include <map>

#include "config/last_good.hpp"
#include "rules/list_file.hpp"

namespace idslb {

// Reads the list files of one config, and holds on to their text until it is known to be good.
class ListReader {
public:
    enum class OnError : uint8_t {
        refuse,     // throw InputError
        fall_back,  // note a problem and use the last good copy, or throw if there is none
        go_on       // note a problem and use no entries
    };
    // What a block rule takes from its addresses_file.
    struct BlockList {
        std::string origin;  // what a message starts with
        std::vector<Prefix> prefixes;
    };

    explicit ListReader(const Settings& settings, OnError on_error = OnError::refuse);

    std::vector<Prefix> addresses(const RuleSettings& rule);
    std::vector<std::string> names(const RuleSettings& rule);

    const std::vector<std::string>& problems() const { return problems_; }
    const std::vector<BlockList>& block_lists() const { return block_lists_; }
    std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

    // Both are for when the rules are in force. The first throws if it cannot write.
    void keep_copies() const;
    void remove_other_copies() const;

private:
    struct File {
        std::optional<std::string> text;
        bool is_good = true;
    };
    template <typename Entry>
    using Parse = ParsedList<Entry> (*)(std::string_view, const std::string&, const ListFields&);

    template <typename Entry>
    std::vector<Entry> read(const RuleSettings& rule, const ConfigString& file, Parse<Entry> parse);
    const std::string& text_of(const ConfigString& file);

    LastGood copies_;
    OnError on_error_;
    std::map<std::string, File> files_;  // by path
    std::vector<std::string> problems_;
    std::vector<std::string> warnings_;
    std::vector<BlockList> block_lists_;
};

}  // namespace idslb
