#pragma once

#include <string>
#include <vector>

#include "base/fd.hpp"
#include "base/json_fwd.hpp"
#include "base/pinned.hpp"

struct nft_ctx;

namespace idslb {

// A connection to the kernel's nftables. A table that it makes with `flags owner` ends when it does, or when
// the process dies. libnftables has global state, so only one thread may use any of these at a time.
class Nftables : Pinned {
public:
    Nftables();
    ~Nftables();

    // All the commands take effect together, or none does and this throws.
    void run(const std::string& commands);
    // The objects of one kind, such as "chain", that a command prints.
    std::vector<Json> ask(const std::string& command, const char* kind);

private:
    std::string output_of(const std::string& commands);

    nft_ctx* context_ = nullptr;
    Fd closes_first_;
};

}  // namespace idslb
