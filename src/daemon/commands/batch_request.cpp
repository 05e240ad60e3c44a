#include "daemon/commands/batch_request.hpp"

#include <fcntl.h>

#include "api/protocol.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "rules/prefix_list.hpp"

namespace idslb {
namespace {

std::vector<Prefix> read_batch(const Fd& file) {
    // Only a file in memory has seals. Any other could make a read wait for ever.
    if (!file || fcntl(file.get(), F_GET_SEALS) < 0)
        throw InputError("a request with a file must come with a memfd that holds its addresses");
    lseek(file.get(), 0, SEEK_SET);
    const std::string text = read_text(file.get(), "the list of addresses", max_batch_bytes);
    std::vector<Prefix> addresses;
    for (size_t at = 0; at < text.size();) {
        const std::string_view line = std::string_view(text).substr(at, text.find('\n', at) - at);
        const auto prefix = Prefix::parse(line);
        if (!prefix) throw InputError(fmt::format("\"{}\" is not an address", as_ascii(line.substr(0, 80))));
        addresses.push_back(*prefix);
        if (addresses.size() > OrderBook::max_in_batches)
            throw InputError(fmt::format("a file can have up to {} addresses", OrderBook::max_in_batches));
        at += line.size() + 1;
    }
    sort_prefixes(addresses);
    return addresses;
}

}  // namespace

void with_batch(Background& background, const Json& request, const Reply& reply,
                std::function<void(const RuleManager::Batch&)> examine,
                std::function<void(RuleManager::Batch)> go_on) {
    constexpr size_t longest_name = 1024;
    if (!operand_of(request).empty()) throw InputError("give a filter or --file, not both");
    const auto batch = std::make_shared<RuleManager::Batch>();
    batch->file = request.at("file");
    if (batch->file.size() > longest_name)
        throw InputError(fmt::format("the file's name is longer than {} bytes", longest_name));
    const auto file = std::make_shared<Fd>(reply.exchange ? reply.exchange->take_file() : Fd());
    background.run_command(
        [batch, file, examine = std::move(examine)] {
            batch->addresses = read_batch(*file);
            batch->set = std::make_shared<const AddressSet>(batch->addresses);
            if (examine) examine(*batch);
        },
        [batch, go_on = std::move(go_on)] { go_on(std::move(*batch)); },
        [reply](const std::exception& error) { reply(ControlServer::failure(error)); });
}

}  // namespace idslb
