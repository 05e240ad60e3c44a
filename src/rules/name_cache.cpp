#include "rules/name_cache.hpp"

#include <fmt/ranges.h>
#include <hs/hs.h>
#include <openssl/sha.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <sstream>

#include "base/error.hpp"
#include "base/log.hpp"

namespace idslb {
namespace {

constexpr std::string_view cache_stem = "server-names-";
constexpr unsigned cache_format = 1;

std::string cache_file_for(const std::vector<std::string>& literals, const std::vector<unsigned>& ids) {
    std::string input = hs_version();
    for (size_t i = 0; i < literals.size(); ++i)
        fmt::format_to(std::back_inserter(input), " {} {}", ids[i], literals[i]);
    std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
    SHA256(reinterpret_cast<const uint8_t*>(input.data()), input.size(), digest.data());
    return fmt::format("{}{}-{:02x}", cache_stem, cache_format, fmt::join(digest, ""));
}

// Hyperscan checks its own version, the CPU and a CRC.
hs_database* load_database(const std::string& path) {
    const std::string bytes = (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
    hs_database* database = nullptr;
    return hs_deserialize_database(bytes.data(), bytes.size(), &database) == HS_SUCCESS ? database : nullptr;
}

}  // namespace

hs_database* NameCache::load_or_compile(const std::vector<std::string>& literals,
                                        const std::vector<unsigned>& ids,
                                        const std::function<hs_database*()>& compile) const {
    if (folder_.empty() || literals.size() < least_names) return compile();
    const std::string path = folder_ + "/" + cache_file_for(literals, ids);
    if (hs_database* cached = load_database(path)) return cached;
    if (!writes_) return compile();

    constexpr unsigned report_seconds = 5;
    log::info("compiling {} server names, once: the result is kept in {}", literals.size(), folder_);
    std::future<hs_database*> compiling = std::async(std::launch::async, compile);
    for (unsigned seconds = report_seconds;
         compiling.wait_for(std::chrono::seconds(report_seconds)) != std::future_status::ready;
         seconds += report_seconds)
        log::info("still compiling server names after {} s; a million take about a minute", seconds);
    hs_database* database = compiling.get();
    try {
        store(path, database);
    } catch (const std::exception& error) {
        log::warning("the next start must compile the server names again: {}. Check state_dir", error.what());
    }
    return database;
}

void NameCache::store(const std::string& path, const hs_database* database) const {
    namespace fs = std::filesystem;
    char* bytes = nullptr;
    size_t size = 0;
    if (hs_serialize_database(database, &bytes, &size) != HS_SUCCESS) throw std::bad_alloc();
    const std::unique_ptr<char, void (*)(void*)> owner(bytes, std::free);
    fs::create_directories(folder_);
    for (const fs::path& earlier : std::vector<fs::path>(fs::directory_iterator(folder_), {})) {
        if (earlier.filename().string().starts_with(cache_stem)) fs::remove(earlier);
    }
    if (!std::ofstream(path + ".new", std::ios::binary)
             .write(bytes, static_cast<std::streamsize>(size))
             .flush())
        throw_errno("cannot write " + path);
    fs::rename(path + ".new", path);
}

}  // namespace idslb
