#pragma once

#include <fmt/core.h>

#include "selftest/cable.hpp"

namespace idslb {

struct Check {
    struct Failed : std::runtime_error {
        using std::runtime_error::runtime_error;
    };
    struct NotOffered : std::runtime_error {
        using std::runtime_error::runtime_error;
    };

    const char* name;
    // Tries the port at `end`, and returns what it found. Or throws one of the two above.
    std::string (*run)(Cable& cable, unsigned end);
    const char* remedy;
};

template <typename... Values>
void expect(bool holds, fmt::format_string<Values...> otherwise, Values&&... values) {
    if (!holds) throw Check::Failed(fmt::format(otherwise, std::forward<Values>(values)...));
}

inline void skip_unless(bool offered, const char* why) {
    if (!offered) throw Check::NotOffered(why);
}

// port_checks.cpp
std::vector<Check> first_checks();  // the very first is of the link
std::vector<Check> last_checks();
std::vector<Cable::Arrival> expect_intact(Cable& cable, unsigned end, const std::vector<Probe>& probes);
std::string check_rss_symmetry(Cable& cable, unsigned end);

// kernel_check.cpp
std::string check_kernel_forwarding(const Settings& settings, const RuntimeFolder& folder, unsigned end);

// rule_checks.cpp
std::vector<Check> rule_checks();

}  // namespace idslb
