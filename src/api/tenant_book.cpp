#include "api/tenant_book.hpp"

#include <fmt/core.h>

#include "base/json.hpp"
#include "base/text.hpp"

namespace idslb {
namespace {

bool is_for_tenant(std::string_view command) {
    return command == "register-tenant" || command == "reload-tenant" || command == "unregister-tenant";
}

bool is_for_handler(std::string_view command) {
    return command == "register-tenant-handler" || command == "unregister-tenant-handler";
}

}  // namespace

Json TenantBook::request_of(std::string_view line) {
    std::vector<std::string_view> words = split(line, ' ');
    std::erase(words, "");
    if (words.size() < 2 || (!is_for_tenant(words[0]) && !is_for_handler(words[0]))) return {};
    Json arguments{{"id", parse_number<uint32_t>(words[1]).value_or(0)}};
    if (words.size() > 2) arguments[is_for_tenant(words[0]) ? "filename" : "htype"] = words[2];
    if (words.size() > 3) arguments["hargs"] = parse_number<uint32_t>(words[3]).value_or(0);
    return {{"command", words[0]}, {"arguments", arguments}};
}

bool TenantBook::is_changed_by(const Json& request) {
    const std::string command = request.is_object() ? request.value("command", "") : "";
    return is_for_tenant(command) || is_for_handler(command);
}

void TenantBook::note(const Json& request) {
    const std::string command = request.at("command");
    const Json& arguments = request.at("arguments");
    const uint32_t tenant = arguments.at("id");
    if (command == "unregister-tenant") {
        yamls_[tenant].clear();
    } else if (is_for_tenant(command) && arguments.contains("filename")) {
        yamls_[tenant] = arguments["filename"];
    } else if (is_for_handler(command) && arguments.value("htype", "") == "vlan") {
        vlans_[{tenant, arguments.at("hargs").get<uint32_t>()}] = command == "register-tenant-handler";
    }
}

std::vector<std::string> TenantBook::as_options() const {
    std::vector<std::string> options;
    const auto add = [&options](const std::string& change) {
        options.insert(options.end(),
                       {"--set", fmt::format("idslb-tenants.change-{}={}", options.size() / 2, change)});
    };
    for (const auto& [tenant, yaml] : yamls_)
        add(yaml.empty() ? fmt::format("remove {}", tenant) : fmt::format("add {} {}", tenant, yaml));
    for (const auto& [pair, is_mapped] : vlans_)
        add(fmt::format("{} {} {}", is_mapped ? "map" : "unmap", pair.first, pair.second));
    return options;
}

}  // namespace idslb
