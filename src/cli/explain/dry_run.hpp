#pragma once

#include <set>

#include "packet/parser.hpp"
#include "rules/l7/reader_pool.hpp"

namespace idslb {

// Matches a capture's flows by the config's rules, and reads their server names.
class DryRun {
public:
    struct Progress {
        enum Stage : uint8_t { unseen, waiting, reading, done };

        const Rule* rule = nullptr;
        const std::string* server_name = nullptr;
        uint32_t id = 0;
        uint32_t client_start = 0;
        uint16_t slot = 0;
        Stage stage = unseen;
    };

    explicit DryRun(const Settings& settings);

    void take(const Parser& parser, Bytes frame, const ParsedPacket& packet, bool from_client,
              Progress& flow);
    const RuleSet& rules() const { return rules_; }

private:
    RuleSet rules_;
    ReaderPool readers_{0};
    std::set<std::string, std::less<>> names_;
    uint32_t flows_ = 0;
};

}  // namespace idslb
