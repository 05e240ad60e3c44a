#pragma once

#include "base/json_fwd.hpp"

// Each command's result, for people.
namespace idslb {

void print_status(const Json& status);
void print_health(const Json& health);
void print_flows(const Json& listing);
void print_drops(const Json& listing);
void print_reopening(const Json& result);
void print_suricata_answers(const Json& result);
void print_findings(const Json& report);
void print_config(const Json& result);
void print_order(const Json& result);
void print_enforcement(const Json& result);
void print_reload(const Json& result);
void print_rule_reload(const Json& result);
void print_restart(const Json& result);
void print_packet_count(const Json& result);
void print_explanation(const Json& report);

}  // namespace idslb
