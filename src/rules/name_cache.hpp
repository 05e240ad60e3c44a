#pragma once

#include <functional>
#include <string>
#include <vector>

struct hs_database;

namespace idslb {

// Keeps the last long list of server names as Hyperscan compiled it, because a million take a minute.
// The file's name has a format version and a digest of all that went in. A file that is absent, damaged or
// made for another CPU or Hyperscan is compiled anew, so nothing is lost with it.
class NameCache {
public:
    static constexpr size_t least_names = 10'000;

    NameCache() = default;
    NameCache(std::string folder, bool writes) : folder_(std::move(folder)), writes_(writes) {}

    // The caller owns the result.
    hs_database* load_or_compile(const std::vector<std::string>& literals, const std::vector<unsigned>& ids,
                                 const std::function<hs_database*()>& compile) const;

private:
    void store(const std::string& path, const hs_database* database) const;

    std::string folder_;
    bool writes_ = false;
};

}  // namespace idslb
