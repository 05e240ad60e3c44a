#include "config/last_good.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/json.hpp"
#include "base/log.hpp"

namespace idslb {
namespace {

namespace fs = std::filesystem;

constexpr unsigned copy_format = 1;

std::string sha256_of(std::string_view text) {
    std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
    SHA256(reinterpret_cast<const uint8_t*>(text.data()), text.size(), digest.data());
    return fmt::format("{:02x}", fmt::join(digest, ""));
}

// Links are not followed, because a new version is often put in place by moving one.
fs::path whole_path(const std::string& path) {
    return fs::absolute(path).lexically_normal();
}

std::string bytes_in(const std::string& file) {
    return (std::ostringstream() << std::ifstream(file, std::ios::binary).rdbuf()).str();
}

void write_and_sync(const std::string& file, std::string_view bytes) {
    const Fd out(::open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (!out) throw_errno("cannot write " + file);
    errno = ENOSPC;  // what a short write means
    if (write(out.get(), bytes.data(), bytes.size()) != std::ssize(bytes) || fdatasync(out.get()) != 0)
        throw_errno("cannot write " + file);
}

}  // namespace

LastGood LastGood::of_configs() {
    const char* const moved = getenv("IDSLB_LAST_GOOD");
    return LastGood(moved != nullptr && *moved != 0 ? moved : "/var/lib/dpdk-ids-lb/last-good.d");
}

std::string LastGood::file_of(const std::string& path) const {
    const fs::path whole = whole_path(path);
    return fmt::format("{}/{}.{}", folder_, whole.filename().string().substr(0, 64),
                       sha256_of(whole.string()).substr(0, 16));
}

std::optional<std::string> LastGood::find(const std::string& path) const {
    const std::string file = file_of(path);
    if (access(file.c_str(), R_OK) != 0) return std::nullopt;
    std::string text = bytes_in(file);
    const size_t header_end = std::min(text.find('\n'), size_t{32} * 1024);
    const Json header = Json::parse(text.substr(0, header_end), nullptr, false);
    text.erase(0, header_end + 1);
    if (header.contains("format") && header["format"] != copy_format) {
        log::warning("cannot use {}: it is of a later format than {}, which this release reads", file,
                     copy_format);
        return std::nullopt;
    }
    if (!header.contains("sha256") || header["sha256"] != sha256_of(text)) {
        log::warning("cannot use {}: it is damaged", file);
        return std::nullopt;
    }
    return text;
}

void LastGood::keep(const std::string& path, std::string_view text) const {
    const std::string file = file_of(path);
    const Json header{
        {"format", copy_format}, {"path", whole_path(path).string()}, {"sha256", sha256_of(text)}};
    const std::string bytes = to_text(header, -1).append(text);
    if (bytes_in(file) == bytes) return;

    std::error_code shows_below;
    fs::create_directories(folder_, shows_below);
    const std::string next = file + ".new";
    try {
        write_and_sync(next, bytes);
        if (rename(next.c_str(), file.c_str()) != 0) throw_errno("cannot write " + file);
    } catch (const std::exception&) {
        unlink(next.c_str());
        throw;
    }
    fsync(Fd(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)).get());
}

void LastGood::remove_all_but(const std::vector<std::string>& paths) const {
    std::error_code ignored;
    for (const fs::path& file : std::vector<fs::path>(fs::directory_iterator(folder_, ignored), {})) {
        const auto is_its_copy = [&](const std::string& path) { return file == file_of(path); };
        if (std::ranges::none_of(paths, is_its_copy)) fs::remove(file, ignored);
    }
}

}  // namespace idslb
