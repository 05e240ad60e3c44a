#pragma once

#include <bitset>
#include <memory>

#include "config/bypass_settings.hpp"
#include "packet/bytes.hpp"
#include "rules/name_cache.hpp"

struct hs_database;
struct hs_scratch;

namespace idslb {

using RuleBits = std::bitset<max_rules>;  // by position in sensor.toml

// One Hyperscan database for all rules, with scratch space for each thread that scans.
class Patterns {
public:
    struct Entry {
        const std::string* text;
        const std::string* origin;
        unsigned rule;
    };

    // Both throw InputError.
    static std::shared_ptr<const Patterns> of_names(const std::vector<Entry>& names, unsigned threads,
                                                    const NameCache& cache = {});
    static std::shared_ptr<const Patterns> of_expressions(const std::vector<Entry>& expressions,
                                                          unsigned threads);

    // Each adds to `matched`. `name` is as find_server_name() gives it.
    void scan_name(std::string_view name, unsigned thread, RuleBits& matched) const;
    void scan(Bytes data, unsigned thread, RuleBits& matched) const;

private:
    struct Free {
        void operator()(hs_database* database) const;
        void operator()(hs_scratch* scratch) const;
    };

    Patterns(hs_database* database, unsigned threads);

    std::unique_ptr<hs_database, Free> database_;
    std::vector<std::unique_ptr<hs_scratch, Free>> scratches_;
};

}  // namespace idslb
