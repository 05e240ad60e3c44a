#include "wire/nftables.hpp"

#include <fcntl.h>
#include <linux/netlink.h>
#include <nftables/libnftables.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace idslb {
namespace {

bool has_option(int fd, int option, int wanted) {
    int value = 0;
    socklen_t size = sizeof value;
    return getsockopt(fd, SOL_SOCKET, option, &value, &size) == 0 && value == wanted;
}

// libnftables does not tell its socket, and leaves it open across exec.
int find_new_socket() {
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
        const int fd = parse_number<int>(entry.path().filename().string()).value_or(-1);
        if (fcntl(fd, F_GETFD) == 0 && has_option(fd, SO_DOMAIN, AF_NETLINK) &&
            has_option(fd, SO_PROTOCOL, NETLINK_NETFILTER))
            return fd;
    }
    return -1;
}

int high_descriptor() {
    constexpr rlim_t usual_limit = 1024;
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return static_cast<int>(std::min(limit.rlim_cur, usual_limit)) - 1;
}

}  // namespace

Nftables::Nftables() {
    // libnftables would end the process if it could not open one.
    if (!Fd(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER)))
        throw_errno("cannot reach nftables");
    context_ = nft_ctx_new(NFT_CTX_DEFAULT);
    nft_ctx_buffer_output(context_);
    nft_ctx_buffer_error(context_);
    nft_ctx_input_set_flags(context_, NFT_CTX_INPUT_NO_DNS);
    // A child that had the socket would keep our tables alive after us.
    const int fd = find_new_socket();
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    // A dying process releases its highest descriptors first, and each packet socket takes milliseconds.
    closes_first_ = Fd(fcntl(fd, F_DUPFD_CLOEXEC, high_descriptor()));
}

Nftables::~Nftables() {
    nft_ctx_free(context_);
}

std::string Nftables::output_of(const std::string& commands) {
    const bool has_failed = nft_run_cmd_from_buffer(context_, commands.c_str()) != 0;
    // Each buffer keeps its old text until something new is written.
    const std::string error = nft_ctx_get_error_buffer(context_);
    std::string output = nft_ctx_get_output_buffer(context_);
    if (!has_failed) return output;
    constexpr size_t longest = 200;
    const std::vector<std::string_view> lines = split(error, '\n');
    throw std::runtime_error(
        "nftables says \"" + std::string(lines.empty() ? "" : lines[0]) + "\" to \"" +
        std::string((lines.size() > 2 ? lines[1] : split(commands, '\n').front()).substr(0, longest)) + "\"");
}

void Nftables::run(const std::string& commands) {
    nft_ctx_output_set_flags(context_, 0);
    output_of(commands);
}

std::vector<Json> Nftables::ask(const std::string& command, const char* kind) {
    nft_ctx_output_set_flags(context_, NFT_CTX_OUTPUT_JSON | NFT_CTX_OUTPUT_TERSE);
    const Json answer = Json::parse(output_of(command));
    std::vector<Json> objects;
    for (const Json& item : answer.at("nftables")) {
        if (item.contains(kind)) objects.push_back(item.at(kind));
    }
    return objects;
}

}  // namespace idslb
