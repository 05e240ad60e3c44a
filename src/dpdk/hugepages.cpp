#include "dpdk/hugepages.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <map>

#include "balance/memory_plan.hpp"
#include "base/mounts.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace idslb {
namespace {

namespace fs = std::filesystem;

std::string counter_path(uint64_t page_size, const char* counter) {
    return fmt::format("/sys/kernel/mm/hugepages/hugepages-{}kB/{}_hugepages", page_size >> 10, counter);
}

uint64_t read_counter(uint64_t page_size, const char* counter) {
    return parse_number<uint64_t>(read_line(counter_path(page_size, counter))).value_or(0);
}

// Each with its page size.
std::map<fs::path, uint64_t> hugepage_files(const std::string& file_prefix) {
    std::map<fs::path, uint64_t> files;
    std::error_code ignored;
    const std::string stem = file_prefix + "map_";
    for (const auto& [mount, size] : hugetlbfs_mounts(read_lines("/proc/mounts"))) {
        for (const auto& file : fs::directory_iterator(mount, ignored)) {
            const std::string name = file.path().filename();
            if (name.starts_with(stem) && parse_number<unsigned>(name.substr(stem.size())))
                files[file] = size;
        }
    }
    return files;
}

}  // namespace

void require_hugepages(uint64_t bytes, uint64_t free_in_heap) {
    std::map<uint64_t, uint64_t> free_pages;
    for (const auto& [path, size] : hugetlbfs_mounts(read_lines("/proc/mounts")))
        free_pages[size] = read_counter(size, "free");
    if (free_pages.empty()) {
        throw std::runtime_error(
            "no hugepages are mounted. Run: mkdir -p /dev/hugepages && "
            "mount -t hugetlbfs hugetlbfs /dev/hugepages && sysctl vm.nr_hugepages=1024");
    }
    uint64_t free_bytes = free_in_heap;
    for (const auto& [size, pages] : free_pages) free_bytes += size * pages;
    if (free_bytes >= bytes) return;
    const uint64_t size = free_pages.begin()->first;
    const uint64_t wanted = read_counter(size, "nr") + MemoryPlan::pages_to_add(bytes - free_bytes, size);
    throw std::runtime_error(fmt::format(
        "too few hugepages: {} more is needed and {} is free. Run: echo {} > {}. Or lower flows.capacity, "
        "dpdk.ring_size or the ports' mtu",
        format_size(bytes), format_size(free_bytes), wanted, counter_path(size, "nr")));
}

void throw_no_hugepages(const std::string& purpose, uint64_t bytes, int node) {
    throw std::runtime_error(fmt::format(
        "too few hugepages for {} ({}). Raise /sys/devices/system/node/node{}/hugepages/*/nr_hugepages",
        purpose, format_size(bytes), std::max(node, 0)));
}

bool has_room_beside(const std::string& file_prefix) {
    std::map<uint64_t, uint64_t> held;  // by page size
    std::error_code gone;
    for (const auto& [file, size] : hugepage_files(file_prefix))
        held[size] += fs::file_size(file, gone) / size;
    // With no files left, nothing tells how much the run had.
    return !held.empty() && std::ranges::all_of(held, [](const auto& each) {
        return read_counter(each.first, "free") >= each.second;
    });
}

void remove_eal_files(const std::string& file_prefix) {
    std::error_code ignored;
    for (const auto& [file, size] : hugepage_files(file_prefix)) fs::remove(file, ignored);
    fs::remove_all("/var/run/dpdk/" + file_prefix, ignored);
}

}  // namespace idslb
