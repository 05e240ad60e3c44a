#include "cli/address_file.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "rules/list_file.hpp"
#include "rules/order_book.hpp"
#include "rules/prefix_list.hpp"

namespace idslb {
namespace {

Fd in_memory(const std::vector<Prefix>& addresses) {
    std::string text;
    for (const Prefix& prefix : addresses) text += format_prefix(prefix) + "\n";
    Fd file(memfd_create("addresses", MFD_CLOEXEC));
    if (!file || write(file.get(), text.data(), text.size()) != std::ssize(text))
        throw_errno("cannot hold the addresses in memory");
    return file;
}

ParsedList<Prefix> read_list(std::string_view text, const std::string& name, const Arguments& arguments) {
    const std::string given = arguments.get("list-fields");
    std::vector<std::string> fields;
    for (const std::string_view field : split(given, ',')) {
        if (!trim(field).empty()) fields.emplace_back(trim(field));
    }
    try {
        ParsedList<Prefix> list = read_address_list(text, name, {fields});
        if (!list.wrong_kind.empty()) throw InputError(list.wrong_kind);
        return list;
    } catch (const InputError& error) {
        const std::string message = error.what();
        if (message.find("list_fields") == std::string::npos) throw;
        throw InputError(message + ". For this command, list_fields is the option --list-fields");
    }
}

}  // namespace

AddressFile::AddressFile(const Arguments& arguments) {
    const std::string path = arguments.get("file");
    name = path == "-" ? "standard input" : path;
    const std::string text =
        path == "-" ? read_text(STDIN_FILENO, name, max_list_bytes) : read_text_file(path, max_list_bytes);
    ParsedList<Prefix> list = read_list(text, name, arguments);
    has_ports = list.has_ports;
    std::vector<Prefix> addresses = std::move(list.entries);
    sort_prefixes(addresses);
    count = addresses.size();
    if (count == 0) throw InputError(name + " holds no address");
    if (count > OrderBook::max_in_batches)
        throw InputError(
            fmt::format("{} has more than {} entries. Put it in a rule's addresses_file, and reload", name,
                        OrderBook::max_in_batches));
    memory = in_memory(addresses);
}

}  // namespace idslb
